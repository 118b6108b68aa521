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
) -> RunPlan:
    """Plan a valuation without training anything.

    Args:
        inputs: What the model sees, which is `settings.inputs` of the data's schema.
        rows: How many each player holds.
        total_rows: Those of all participants, including any that were dropped.
        classes: Each player's, for a method by class.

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
    return RunPlan(model, method, arguments, plan(**arguments))
