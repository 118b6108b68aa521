"""One run: plan, then enumerate, or sample until the stopping rule is met."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fedworth.errors import InputError
from fedworth.parameters import callbacks, named, whole
from fedworth.valuation.arrays import Game, Ints, length
from fedworth.valuation.estimators.influence import InfluenceSampler
from fedworth.valuation.estimators.steps import Steps
from fedworth.valuation.estimators.subsets import all_of_size
from fedworth.valuation.estimators.trainings import Trainings
from fedworth.valuation.evidence import Evidence, Looks
from fedworth.valuation.games import checked, saving
from fedworth.valuation.methods.method import ClosedForm, Method
from fedworth.valuation.methods.registry import method_from_json
from fedworth.valuation.planning import Plan, Sampler, make_plan, sampler_for
from fedworth.valuation.players import Players
from fedworth.valuation.recompute import EXACT, UNFINISHED, exact_populations, recompute
from fedworth.valuation.result import Estimate
from fedworth.valuation.stopping import (
    Check,
    HistoryDeviation,
    MaxTrainings,
    Precision,
    Rule,
    SamplingShare,
)

MethodSpec = str | Mapping[str, Any]

MOSTLY = 0.95
"""Of a precision. Sampling then adds a third as much error as the steps."""
LARGE_MISS = 0.1
"""Of the steps. A run warns of it even where it has converged."""
NO_SPREAD = 1e-13
"""A precision under this is rounding."""


def plan(
    n_players: int,
    method: MethodSpec = "delta",
    *,
    max_trainings: int | None = None,
    precision: float | None = None,
    stop: Rule | str | None = None,
    classes: ArrayLike | None = None,
    steps: Steps | None = None,
    **parameters: Any,
) -> Plan:
    """What `estimate` would do with the same arguments, without playing the game."""
    chosen = _method(method, parameters)
    players = Players.of(chosen, n_players, classes, None)
    return make_plan(chosen, players, max_trainings, precision, stop, steps)


def estimate(
    game: Game,
    n_players: int,
    method: MethodSpec = "delta",
    *,
    max_trainings: int | None = None,
    precision: float | None = None,
    stop: Rule | str | None = None,
    seed: int = 0,
    classes: ArrayLike | None = None,
    owners: ArrayLike | None = None,
    game_id: str = "",
    resume: Evidence | None = None,
    on_estimate: Callable[[Estimate], object] | None = None,
    on_evidence: Callable[[Evidence], object] | None = None,
    steps: Steps | None = None,
    **parameters: Any,
) -> Estimate:
    """Value the players of a game: exactly if the budget allows it, and by sampling otherwise.

    Args:
        game: From booleans `[coalitions, players]` to a utility each. For `classwise`, to each
            class's part of the score, `[coalitions, classes]`. No coalition is asked twice.
            If it has `coalitions_at_once`, sampling asks for about that many or more at a time.
        method: A name, or a mapping of `name` and the method's parameters.
        max_trainings: The most coalitions to score.
        precision: Stop once ‖stderr‖ / ‖values‖ is under this. It is 0.01 by default, and 0
            (never) if there is a `max_trainings`, a `stop` or a guarantee.
        stop: A further stopping rule, such as `"history_deviation(100, 0.05) | max_time(60)"`.
        classes: For `classwise`, each player's class: a column of the game's scores.
        owners: Each player's owner, numbered from 0. Values are then summed by owner.
        game_id: Any text that changes whenever the game's data or model does.
        resume: Evidence from an earlier run of the same `game_id`, whose utilities are reused.
        on_estimate: Called with the result so far after each batch. A run that is exact, or that
            only has a budget to spend, is one batch.
        on_evidence: Called with all utilities so far, for `resume`, after every 256 trainings or
            a quarter more, whichever is larger. Batches are split to allow that.
        steps: What the estimator `influence` needs. `fedworth.value` gives it.
        parameters: The method's, such as `band="low"`.

    Raises:
        InputError: An argument is wrong, or the budget is too small to estimate anything.
        TrainingError: The game gave a utility that is not a number within ±1e200.
    """
    chosen = _method(method, parameters)
    players = Players.of(chosen, n_players, classes, owners)
    seed = whole("seed", seed, least=0)
    callbacks(on_estimate=on_estimate, on_evidence=on_evidence)
    planned = make_plan(chosen, players, max_trainings, precision, stop, steps)
    if not isinstance(game_id, str):
        raise InputError(f"`game_id` must be text, not {game_id!r}.")
    if resume is not None:
        _check_same_game(resume, players, game_id)
    nothing = np.zeros((0, players.n), bool), np.zeros(0)
    blank = Evidence(chosen, players, seed, UNFINISHED, *nothing, game_id=game_id)

    same = resume and (resume.method, resume.seed) == (chosen, seed)
    same_owners = resume and np.array_equal(
        np.asarray(resume.players.owners), np.asarray(players.owners)
    )
    looks = dict(resume.looks) if resume and same and same_owners else {}

    def announce(evidence: Evidence, sampler: Sampler | None = None) -> Estimate:
        result = recompute(evidence)
        if sampler and math.isfinite(result.precision) and not _doubt(sampler, result):
            looks[sampler.updates, result.trainings] = result.precision
            result = replace(result, evidence=replace(evidence, looks=dict(looks)))
        if on_estimate:
            on_estimate(result)
        return result

    if isinstance(chosen, ClosedForm):
        draws = chosen.record(game, players.n, seed)
        return announce(replace(blank, estimator=chosen.estimator_id, draws=draws))

    play = checked(game, players, resume)
    at_once = whole("coalitions_at_once", getattr(game, "coalitions_at_once", 1))
    if on_evidence:
        known = _with_scores(blank, resume) if resume else blank
        play = saving(
            play, known, lambda now: on_evidence(replace(now, looks=dict(looks))), at_once
        )
    trainings = Trainings(play, players, resume)

    def so_far(estimator: str, **recorded: Any) -> Evidence:
        return replace(_with_scores(blank, trainings), estimator=estimator, **recorded)

    if steps and planned.design:
        earlier = resume.steps if resume and same else None
        save = (
            (lambda kept: on_evidence(so_far(InfluenceSampler.id, steps=kept)))
            if on_evidence
            else None
        )
        sampler = InfluenceSampler(chosen, players, seed, steps, planned.design, earlier, save)
        return _sample(
            sampler, trainings, planned, lambda id, _: announce(so_far(id, steps=sampler.record()))
        )
    if planned.exact:
        sizes = np.flatnonzero(exact_populations(chosen, players.n)).tolist()
        trainings.score(np.concatenate([all_of_size(players.n, size) for size in sizes]))
        return announce(so_far(EXACT))
    drawing = sampler_for(chosen, players, seed)

    def conclude(estimator: str, draws: Mapping[str, Ints]) -> Estimate:
        return announce(so_far(estimator, draws=draws), None if estimator == EXACT else drawing)

    return _sample(drawing, trainings, planned, conclude, at_once, dict(looks))


def _sample(
    sampler: Sampler,
    trainings: Trainings,
    planned: Plan,
    conclude: Callable[[str, Mapping[str, Ints]], Estimate],
    at_once: int = 1,
    earlier: Looks | None = None,
) -> Estimate:
    """Where an `earlier` run looked too, its precision tells how to go on, with no estimate."""
    rule, started = planned.rule, time.monotonic()
    budget = int(rule.limit("trainings"))
    most_updates = min(rule.limit("updates"), sampler.most_updates)
    watched = not all(isinstance(leaf, MaxTrainings) for leaf in rule.leaves())
    goal = max(sampler.first_updates, sampler.least_updates) if watched else most_updates
    checks: list[Check] = []
    step = at_once * sampler.least_updates // max(sampler.least_trainings, 1)
    reads_values = any(isinstance(leaf, HistoryDeviation) for leaf in rule.leaves())
    known = {} if reads_values else earlier or {}
    result: Estimate | None = None
    while True:
        goal = max(goal, sampler.updates + step)
        sampler.extend(trainings, int(min(goal, most_updates)), budget)
        if checks and sampler.updates == checks[-1].updates:
            break
        # No sampler draws a coalition that the exact value has no use for.
        if len(trainings) == planned.exact_trainings:
            return conclude(EXACT, {})
        if precision := known.get((sampler.updates, len(trainings))):
            result, count, values, doubt = None, len(trainings), np.zeros(0), ""
        else:
            result = conclude(sampler.id, sampler.draws(trainings))
            count, values, precision = result.trainings, result.values, result.precision
            doubt = _doubt(sampler, result)
        seconds = time.monotonic() - started
        share = _sampling_share(result, rule) if result else math.inf
        checks.append(Check(count, sampler.updates, seconds, values, precision, doubt, share))
        if rule.met(checks) or (result and _is_down_to_the_miss(result, rule)):
            break
        goal = max(math.ceil(min(rule.next_updates(checks), most_updates)), sampler.updates + 1)

    result = result or conclude(sampler.id, sampler.draws(trainings))
    if result.converged:
        return result
    verdict = rule.converged(checks)
    note = checks[-1].doubt
    far_off = verdict and (result.step_miss or 0) > LARGE_MISS
    if not note and (far_off or (verdict is False and _is_down_to_the_miss(result, rule))):
        note = (
            f"Newton steps miss real retraining by about {result.step_miss:.1%} here, which more "
            "trainings do not mend. The error bars count it. The estimator `stratified` has no "
            "such miss, and needs far more trainings."
        )
    if verdict is False and not note:
        note = (
            f"Sampling stopped at {result.trainings:,} trainings before it converged, with a "
            f"precision of {result.precision:.3g}. Allow more trainings for tighter values."
        )
    warnings = (*result.warnings, note) if note else result.warnings
    return replace(result, converged=bool(verdict), warnings=warnings)


def _sampling_share(result: Estimate, rule: Rule) -> float:
    if not any(isinstance(leaf, SamplingShare) for leaf in rule.leaves()):
        return math.inf
    miss = (result.step_miss or 0) * length(result.values)
    lasting = math.hypot(length(result.validation_stderr), miss)
    sampling = math.sqrt(max(length(result.stderr) ** 2 - miss**2, 0))
    return sampling / lasting if lasting else math.inf


def _is_down_to_the_miss(result: Estimate, rule: Rule) -> bool:
    """Whether the steps' own error is nearly all that is left, and above the wanted precision."""
    miss = result.step_miss or 0
    out_of_reach = any(isinstance(leaf, Precision) and leaf.target < miss for leaf in rule.leaves())
    return out_of_reach and miss > MOSTLY * result.precision


def _doubt(sampler: Sampler, result: Estimate) -> str:
    """Why the error bars cannot be taken at their word; empty if they can."""
    # A sample that holds half of all there is to draw is not small, however few that is.
    if sampler.updates < min(sampler.first_updates, sampler.most_updates / 2):
        return (
            f"{sampler.updates:,} updates are too few to show convergence, and the error bars "
            f"are rough. Allow enough effort for {sampler.first_updates:,} updates."
        )
    if result.precision < NO_SPREAD or not (result.values.any() or result.stderr.any()):
        return (
            "The sample shows no spread, so the error bars are zero. The values are right unless "
            "coalitions that were not drawn score differently, which it cannot tell."
        )
    return ""


def _with_scores(evidence: Evidence, scored: Evidence | Trainings) -> Evidence:
    return replace(evidence, coalitions=scored.coalitions, utilities=scored.utilities)


def _method(spec: MethodSpec, parameters: Mapping[str, Any]) -> Method:
    name, given = named("method", spec)
    return method_from_json({**given, **parameters, "name": name})


def _check_same_game(earlier: object, players: Players, game_id: str) -> None:
    if not isinstance(earlier, Evidence):
        raise InputError(
            "`resume` takes a result's `evidence`, or what `Evidence.from_bytes` gives, "
            f"not {type(earlier).__name__}."
        )
    if not game_id:
        raise InputError("To resume, give both runs the same `game_id`, naming the data and model.")
    same_players = earlier.players.n == players.n and np.array_equal(
        np.asarray(earlier.players.classes), np.asarray(players.classes)
    )
    if earlier.game_id != game_id or not same_players:
        raise InputError(
            "The evidence to resume from is of another game: its data, model, metric or players "
            "differ. Start afresh."
        )
    earlier.check()
