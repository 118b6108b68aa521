"""How good a delivered model is, beside the model that the buyer had without the contributors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

TITLES = {
    "log_loss": "log loss",
    "balanced_accuracy": "balanced accuracy",
    "f1": "F1",
    "auc": "AUC",
    "average_precision": "average precision",
    "brier": "Brier score",
    "squared_error": "squared error",
    "mae": "MAE",
    "r2": "R²",
}
ERRORS = ("log_loss", "brier", "squared_error", "mae")
"""Less is better. A utility is minus one of these, and on the standardised label."""
_UNTOLD = ("name", "tolerance", "max_rounds")
"""Of a model's JSON. The last two only tell its solver when to stop."""


@dataclass(frozen=True)
class ModelScores:
    """Scores by metric, the order's first, in their usual sign and in the label's unit.

    A score is None where the validation set leaves it undefined, as AUC is with one class.
    """

    metric: str
    rows: int
    """Of the validation set."""
    model: dict[str, float | None]
    baseline: dict[str, float | None]
    """Of the empty coalition's model, which has the buyer's own rows if there are any."""
    gain: float
    """How much better the model is in `metric`."""

    @property
    def note(self) -> str:
        return (
            f"Scored on the {self.rows:,} validation rows, by which the model and its contributors "
            "were also chosen. Expect somewhat less on new rows."
        )

    def table(self) -> list[tuple[str, str, str]]:
        """Each metric's title, with the model's score and the baseline's, as text."""
        names = sorted(self.model, key=lambda name: (name != self.metric, name))
        return [
            (_title(name), _text(self.model[name]), _text(self.baseline[name])) for name in names
        ]


def described(spec: Mapping[str, Any]) -> str:
    """A model's name and parameters, as in `trees (trees 80, depth 4)`."""
    parameters = ", ".join(f"{key} {each}" for key, each in spec.items() if key not in _UNTOLD)
    return f"{spec['name']} ({parameters})" if parameters else str(spec["name"])


def _title(metric: str) -> str:
    return TITLES.get(metric, metric) + " (less is better)" * (metric in ERRORS)


def _text(score: float | None) -> str:
    return "–" if score is None else f"{score:#.4g}"
