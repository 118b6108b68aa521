"""What settings will cost with given players. Quotes, orders and runs are all planned here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from fedworth.engine.constants import with_constants
from fedworth.engine.settings import Settings
from fedworth.learning import Model
from fedworth.tables import Schema
from fedworth.valuation import Method, Plan, plan

DEFAULT_SECONDS = 200
"""Of one core, for all of a valuation's trainings."""
MIN_TRAININGS = 128
"""However slow they are. Up to seven owners then still get exact values."""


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
) -> RunPlan:
    """Plan a valuation without training anything.

    Args:
        inputs: What the model sees, which is `settings.inputs` of the data's schema.
        rows: How many each player holds.
        total_rows: Those of all participants, including any that were dropped.
        classes: Each player's, for a method by class.
        seconds: What a training costs, if the default number of them is to follow from that.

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
    planned = plan(**arguments)
    if seconds and settings.max_trainings is None and not (settings.stop or method.guarantee):
        affordable = max(round(DEFAULT_SECONDS / seconds), planned.least_trainings, MIN_TRAININGS)
        if affordable < planned.trainings:
            arguments["max_trainings"] = affordable
            planned = plan(**arguments)
    return RunPlan(model, method, arguments, planned)
