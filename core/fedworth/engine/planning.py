"""What settings will cost with given players. Quotes, orders and runs are all planned here."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from fedworth.engine.constants import with_constants
from fedworth.engine.settings import Settings
from fedworth.errors import InputError
from fedworth.learning import Model
from fedworth.tables import Schema
from fedworth.valuation import Method, Plan, plan
from fedworth.valuation.estimators.steps import Steps
from fedworth.valuation.methods.method import INFLUENCE
from fedworth.valuation.players import MAX_PLAYERS

DEFAULT_SECONDS = 200
"""Of one core, for all of a valuation's trainings."""
MIN_TRAININGS = 128
"""However slow they are. Up to seven owners then still get exact values."""
MIN_STEPPED_ROWS = 300
"""With fewer, `stratified` reaches a given error about as soon as `influence`, or sooner."""


@dataclass(frozen=True)
class RunPlan:
    model: Model
    method: Method
    """With the constants that its guarantee left open."""
    arguments: dict[str, Any]
    """What `plan` was called with, and `estimate` must be too."""
    plan: Plan

    @property
    def warnings(self) -> tuple[str, ...]:
        return (*self.plan.warnings, *self.model.caveats)

    def rounds(self, sites: int, batch_size: int) -> int:
        """About how many it takes, with `batch_size` coalitions trained at once."""
        # The delivered model is a batch of its own.
        return self.model.expected_rounds(sites, math.ceil(self.plan.trainings / batch_size) + 1)


def plan_run(
    settings: Settings,
    inputs: Schema,
    rows: Sequence[int],
    total_rows: int,
    classes: ArrayLike | None,
    seconds: float | None = None,
    steps: Callable[[], Steps] | None = None,
) -> RunPlan:
    """Plan a valuation without training anything.

    Args:
        inputs: What the model sees, which is `settings.inputs` of the data's schema.
        rows: How many each player holds.
        total_rows: Those of all participants, including any that were dropped.
        classes: Each player's, for a method by class.
        seconds: What a training costs, if the default number of them is to follow from that.
        steps: Gives the game's Newton steps, or raises `InputError` to say why it has none.

    Raises:
        InputError: The settings cannot be carried out with these players.
    """
    model = settings.model
    method = with_constants(settings.method, model, settings.metric, inputs, rows, total_rows)
    arguments: dict[str, Any] = {
        "n_players": len(rows),
        "method": method.to_json(),
        "max_trainings": settings.max_trainings,
        "precision": settings.precision,
        "stop": settings.stop,
        "classes": classes,
    }
    as_given = arguments | {"precision": None} if settings.any_effort else arguments
    if steps and method.estimator == INFLUENCE:
        as_given["steps"] = steps()
        return RunPlan(model, method, as_given, plan(**as_given))
    if steps and settings.any_estimator and (stepped := _by_steps(model, method, as_given, steps)):
        return stepped
    planned = plan(**arguments)
    if seconds and settings.max_trainings is None and not (settings.stop or method.guarantee):
        affordable = max(round(DEFAULT_SECONDS / seconds), planned.least_trainings, MIN_TRAININGS)
        if affordable < planned.trainings:
            arguments["max_trainings"] = affordable
            planned = plan(**arguments)
    return RunPlan(model, method, arguments, planned)


def _by_steps(
    model: Model, method: Method, usual: dict[str, Any], steps: Callable[[], Steps]
) -> RunPlan | None:
    """The plan with the estimator `influence`, where that is the better or the only one."""
    players, stepped = usual["n_players"], method.by_steps()
    if stepped is None or players < MIN_STEPPED_ROWS:
        return None
    try:
        arguments: dict[str, Any] = usual | {"method": stepped.to_json(), "steps": steps()}
        planned = plan(**arguments)
    except InputError as error:
        if players > MAX_PLAYERS:
            raise InputError(
                f"{players:,} players are more than the {MAX_PLAYERS:,} that can be valued without "
                f"Newton steps. {error} Or group rows by their owner, or value a sample of them."
            ) from error
        return None
    assert planned.design is not None
    if players <= MAX_PLAYERS:
        with suppress(InputError):
            if plan(**usual).exact or planned.design.lacking:
                return None
    return RunPlan(model, stepped, arguments, planned)
