"""What a contributor needs to value its own rows."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class RowVectors:
    """A linear model's `weights` and a vector for each sampled coalition that held the caller.

    Both are `[coalitions, outputs, encoded columns + 1]`. `model` names the linear model, and
    `played` the one that the payouts followed from. `encoding` and `projection` lead from rows to
    its inputs. A row counts by the `class_weights` of its class.
    """

    model: str
    played: str
    encoding: dict[str, Any]
    projection: dict[str, Any] | None
    class_weights: list[float]
    weights: list[list[list[float]]]
    vectors: list[list[list[float]]]
