"""What a run will do and cost, decided before anything is trained."""

import math
from dataclasses import dataclass, field
from typing import Protocol

from fedworth.errors import InputError
from fedworth.parameters import number, whole
from fedworth.valuation.arrays import Ints
from fedworth.valuation.estimators.influence import LEAST_UPDATES, Design
from fedworth.valuation.estimators.marginals import (
    LayerSampler,
    PairSampler,
    PermutationSampler,
    required_orders,
    required_samples,
)
from fedworth.valuation.estimators.mixture import MixtureSampler
from fedworth.valuation.estimators.steps import Steps
from fedworth.valuation.estimators.stratified import StratifiedSampler
from fedworth.valuation.estimators.trainings import Trainings
from fedworth.valuation.methods.method import INFLUENCE, ClosedForm, Method
from fedworth.valuation.methods.weights import COUNTLESS, Semivalue
from fedworth.valuation.players import Players
from fedworth.valuation.recompute import exact_populations
from fedworth.valuation.stopping import (
    MaxTrainings,
    MaxUpdates,
    Precision,
    Rule,
    SamplingShare,
    parse_rule,
)

DEFAULT_PRECISION = 0.01
MAX_MEMBERSHIPS = 2**29
"""Trainings times players: the evidence and its copies must fit in memory."""
MAX_TRAININGS = 2**22
STEP_SECONDS = 5, 100
"""Of one core: without a budget, steps get a second for 100 rows, within these bounds."""
SPARE_SECONDS = 2
SAMPLING_SHARE = 0.25
"""By default, steps go on past those seconds only while sampling's error is over this share of the
other errors. At this share it widens the error bars by 3%."""


class Sampler(Protocol):
    id: str
    least_trainings: int
    least_updates: int
    first_updates: int
    """Before this many, error bars are too rough to stop on."""
    most_updates: int

    @property
    def updates(self) -> int: ...

    def extend(self, trainings: Trainings, updates: int, budget: int) -> None:
        """Go on until there are `updates` in all, or until `trainings` would pass `budget`."""

    def draws(self, trainings: Trainings) -> dict[str, Ints]:
        """The random choices so far, for the evidence."""


def sampler_for(method: Method, players: Players, seed: int) -> Sampler:
    if method.estimator == "pairs":
        return PairSampler(method, players.n, seed)
    if method.estimator == "layers":
        return LayerSampler(method, players.n, seed)
    if method.estimator == "permutations":
        return PermutationSampler(method, players, seed)
    if method.by_class:
        return MixtureSampler(players, seed)
    return StratifiedSampler(Semivalue.of(method, players.n), seed)


@dataclass(frozen=True)
class Plan:
    exact: bool
    """Whether every coalition that the method needs will be trained."""
    trainings: int
    """The most that the run will take. Sampling may meet its stopping rule sooner."""
    exact_trainings: int
    """What an exact result would take, up to 2⁵³ − 1."""
    warnings: tuple[str, ...]
    guarantee_trainings: int | None = None
    """The most that fulfilling the method's guarantee takes."""
    guarantee_orders: int | None = None
    """How many orders of training each utility must be the mean of, for the guarantee."""
    rule: Rule = field(default=MaxTrainings(1), repr=False)
    least_trainings: int = field(default=0, repr=False)
    """The smallest `max_trainings` that the estimator takes."""
    design: Design | None = field(default=None, repr=False, compare=False)
    """For the estimator `influence`."""


def make_plan(
    method: Method,
    players: Players,
    max_trainings: int | None,
    precision: float | None,
    stop: Rule | str | None,
    steps: Steps | None = None,
) -> Plan:
    if steps is not None and not hasattr(steps, "exact"):
        raise InputError(f"`steps` is for `fedworth.value` to give, not {type(steps).__name__}.")
    warnings = method.warnings(players.n)
    budget, rule = _effort(method, max_trainings, precision, stop)
    if isinstance(method, ClosedForm):
        return Plan(method.exact, 0, 0, tuple(warnings))
    if method.estimator == INFLUENCE:
        default = max_trainings is None and precision is None and stop is None
        return _plan_steps(method, players, steps, budget, rule, default)

    everything = min(sum(exact_populations(method, players.n).tolist()), COUNTLESS)
    sampler = sampler_for(method, players, seed=0)
    least = min(sampler.least_trainings, everything)
    most = min(MAX_TRAININGS, MAX_MEMBERSHIPS // players.n)
    if least > most:
        raise InputError(
            f"With {players.n:,} players, the estimator `{method.estimator}` needs {least:,} "
            f"trainings to begin, and a run holds at most {most:,}. Use the default estimator, "
            "without a guarantee or `draws`, or group the players."
        )
    if budget is None:
        budget = max(_usual_trainings(players), least)
    _check_enough(method, players, budget, least)
    rule = MaxTrainings(budget) if rule is None else rule | MaxTrainings(budget)
    if rule.limit("updates") < sampler.least_updates and budget < everything:
        raise InputError(f"The stopping rule must allow at least {sampler.least_updates} updates.")

    guarantee_trainings = orders = None
    if isinstance(sampler, LayerSampler) and method.guarantee:
        guarantee_trainings = min(sampler.most_updates * sampler.cost + 1, everything)
        orders = required_orders(method.guarantee, required_samples(method, players.n))
        if budget < guarantee_trainings:
            warnings.append(f"The guarantee needs up to {guarantee_trainings:,} trainings.")
        budget = min(budget, guarantee_trainings)

    # Enumeration cannot be left halfway, so a limit on time or updates means sampling.
    interruptible = math.isfinite(min(rule.limit("seconds"), rule.limit("updates")))
    too_few = rule.limit("updates") < sampler.least_updates or everything <= sampler.least_trainings
    exact = everything <= budget and (too_few or not interruptible)
    trainings = min(budget, everything)
    if trainings > most:
        raise InputError(
            f"With {players.n:,} players, a run holds at most {most:,} trainings, "
            f"not {trainings:,}. Lower `max_trainings`."
        )
    return Plan(
        exact, trainings, everything, tuple(warnings), guarantee_trainings, orders, rule, least
    )


def _plan_steps(
    method: Method,
    players: Players,
    steps: Steps | None,
    budget: int | None,
    rule: Rule | None,
    default_effort: bool,
) -> Plan:
    if steps is None:
        raise InputError(
            "The estimator `influence` takes Newton steps from a trained model, and a game gives "
            "only utilities. Call `fedworth.value` with the rows, or choose another estimator."
        )
    design = Design(method, players, steps, budget or _usual_trainings(players))
    least = design.trainings(LEAST_UPDATES)
    if budget is None:
        seconds = min(max(players.n / 100, STEP_SECONDS[0]), STEP_SECONDS[1])
        affordable = design.trainings(int(seconds / design.seconds))
        budget = max(min(affordable, _usual_trainings(players)), least)
    _check_enough(method, players, budget, least)
    budget = min(budget, MAX_TRAININGS)
    if default_effort and rule:
        spare = max(int(SPARE_SECONDS / design.seconds), LEAST_UPDATES)
        rule |= MaxUpdates(spare) & SamplingShare(SAMPLING_SHARE)
    rule = MaxTrainings(budget) if rule is None else rule | MaxTrainings(budget)
    if rule.limit("updates") < LEAST_UPDATES:
        raise InputError(f"The stopping rule must allow at least {LEAST_UPDATES} updates.")
    warnings = method.warnings(players.n)
    if design.lacking:
        remedy = "allow that many" if design.small_share < 1 else "use the estimator `stratified`"
        warnings.append(
            f"Coalitions of up to {design.small:,} rows are too small for a Newton step, and give "
            f"about {design.small_share:.0%} of these values. They are stepped all the same, so "
            "the values may be off by more than their error bars. Training them for real takes "
            f"at least {design.lacking:,} trainings: {remedy}, or strengthen the penalty."
        )
    return Plan(False, budget, COUNTLESS, tuple(warnings), None, None, rule, least, design)


def _usual_trainings(players: Players) -> int:
    return min(max(4096, 50 * players.n), 50_000)


def _check_enough(method: Method, players: Players, budget: int, least: int) -> None:
    if budget < least:
        raise InputError(
            f"{budget:,} trainings are too few for the method `{method.name}` with "
            f"{players.n:,} players. Allow at least {least:,}."
        )


def _effort(
    method: Method, max_trainings: int | None, precision: float | None, stop: Rule | str | None
) -> tuple[int | None, Rule | None]:
    """The budget and the rule that the caller asked for, if any."""
    rule = None if stop is None else parse_rule(stop)
    budget = math.inf if max_trainings is None else whole("max_trainings", max_trainings)
    if rule is not None:
        budget = min(budget, rule.limit("trainings"))
    if precision is None:
        unlimited = max_trainings is None and rule is None and method.guarantee is None
        precision = DEFAULT_PRECISION if unlimited else 0
    if number("precision", precision, zero=True):
        rule = Precision(precision) if rule is None else rule | Precision(precision)
    return (int(budget) if math.isfinite(budget) else None), rule
