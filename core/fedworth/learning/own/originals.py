"""Local rows as their user gave them, kept beside their encoding."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from fedworth.learning.own.frames import Columns


@dataclass(frozen=True, eq=False)
class Originals:
    """Some of a call's rows. All but `places` is of all its sources in turn, and is shared."""

    places: NDArray[np.int64]
    classes: NDArray[Any]
    """The user's own label for each of the schema's classes. Empty in regression."""
    numbers: NDArray[np.float64] | None = None
    """A numeric label, in its own unit."""
    weights: NDArray[np.float64] | None = None
    frame: Any = None
    """The columns to learn from, in the user's own library or as an array."""
    columns: "Columns | None" = None
    """What makes such a frame of other rows."""
    unit: tuple[float, float] = 0.0, 1.0
    """The mean and the scale by which a numeric label was standardised."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return replace(parts[0], places=np.concatenate([part.places for part in parts]))

    def take(self, rows: NDArray[Any] | slice) -> Self:
        return replace(self, places=self.places[rows])

    def cells(self) -> Any:
        """These rows of the frame, cut out as scikit-learn's cross-validation does."""
        from sklearn.utils import _safe_indexing

        return None if self.frame is None else _safe_indexing(self.frame, self.places)

    def labels(self, targets: NDArray[Any]) -> NDArray[Any]:
        """The user's own, of these rows. Classes follow `targets`, which a test may have spoilt."""
        return self.classes[targets] if self.numbers is None else self.numbers[self.places]

    def row_weights(self) -> NDArray[np.float64] | None:
        return None if self.weights is None else self.weights[self.places]
