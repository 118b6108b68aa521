"""Utilities as they are saved while a valuation runs."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fedworth.engine.bootstrap import RESAMPLES
from fedworth.valuation.estimators.subsets import keys


@dataclass(frozen=True, eq=False)
class Scores:
    """What was not measured, as by the first release, is NaN."""

    coalitions: NDArray[np.bool_]
    """`[trainings, players]`"""
    utilities: NDArray[np.float64]
    """`[trainings]`; class-wise, `[trainings, classes]`."""
    resampled: NDArray[np.float32]
    """`[trainings, resamples, ...]`: how far each resampled validation set moves a utility."""
    losses: NDArray[np.float64]
    """`[trainings]`: the utilities by log loss or squared error, where that is not the metric."""
    resampled_losses: NDArray[np.float32]

    @classmethod
    def of(
        cls, coalitions: NDArray[np.bool_], utilities: NDArray[np.float64], **known: Any
    ) -> Self:
        def unknown(*shape: int) -> Any:
            return np.broadcast_to(np.float32("nan"), (len(coalitions), *shape))

        blank = {
            "resampled": unknown(RESAMPLES, *utilities.shape[1:]),
            "losses": unknown(),
            "resampled_losses": unknown(RESAMPLES),
        }
        return cls(
            coalitions, utilities, **blank | {k: v for k, v in known.items() if v is not None}
        )

    @classmethod
    def joined(cls, batches: Sequence[Self]) -> Self:
        return cls(
            *map(np.concatenate, zip(*(vars(batch).values() for batch in batches), strict=True))
        )

    def take(self, trainings: NDArray[Any]) -> Self:
        return type(self)(*(array[trainings] for array in vars(self).values()))

    def among(self, kept: NDArray[np.bool_]) -> Self:
        """In the game of the `kept` players: the coalitions that hold no other."""
        inside = self.take(np.flatnonzero(~self.coalitions[:, ~kept].any(1)))
        return replace(inside, coalitions=inside.coalitions[:, kept])

    def widened(self, kept: NDArray[np.bool_]) -> Self:
        """The reverse: in the larger game, of which these players are the `kept` ones."""
        coalitions = np.zeros((len(self.coalitions), len(kept)), bool)
        coalitions[:, kept] = self.coalitions
        return replace(self, coalitions=coalitions)

    def to_bytes(self) -> bytes:
        known = {name: array for name, array in vars(self).items() if not np.isnan(array).all()}
        known["coalitions"] = np.packbits(self.coalitions, axis=1)
        file = io.BytesIO()
        np.savez(file, allow_pickle=False, **known)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes, players: int) -> Self:
        with np.load(io.BytesIO(content), allow_pickle=False) as saved:
            coalitions = np.unpackbits(saved["coalitions"], axis=1, count=players).astype(bool)
            return cls.of(**dict(saved) | {"coalitions": coalitions})


class ScoreTable:
    """All that a run has measured, by coalition. An estimator asks only for the utilities."""

    def __init__(self) -> None:
        self._batches: list[Scores] = []
        self._places: dict[bytes, int] = {}
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def add(self, batch: Scores) -> None:
        self._places |= {key: self._count + at for at, key in enumerate(keys(batch.coalitions))}
        self._batches.append(batch)
        self._count += len(batch.coalitions)

    def lacking_losses(self, coalitions: NDArray[np.bool_]) -> NDArray[np.bool_]:
        held = np.array([key in self._places for key in keys(coalitions)])
        if held.any():
            held[held] = ~np.isnan(self.find(coalitions[held]).losses)
        return np.asarray(coalitions[~held])

    def find(self, coalitions: NDArray[np.bool_]) -> Scores:
        if len(self._batches) > 1:
            self._batches = [Scores.joined(self._batches)]
        return self._batches[0].take(np.array([self._places[key] for key in keys(coalitions)]))
