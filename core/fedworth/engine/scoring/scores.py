"""Utilities as they are saved while a valuation runs."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fedworth.engine.scoring.bootstrap import RESAMPLES
from fedworth.valuation import Evidence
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
    def in_evidence(cls, evidence: Evidence) -> Self:
        known: dict[str, Any] = {"resampled": evidence.resampled}
        if (by_loss := evidence.by_loss) and not evidence.method.by_class:
            known |= {"losses": by_loss.utilities, "resampled_losses": by_loss.resampled}
        return cls.of(evidence.coalitions, evidence.utilities, **known)

    @classmethod
    def joined(cls, batches: Sequence[Self]) -> Self:
        return cls(
            *map(np.concatenate, zip(*(vars(batch).values() for batch in batches), strict=True))
        )

    @property
    def numbers(self) -> tuple[NDArray[Any], ...]:
        return self.utilities, self.resampled, self.losses, self.resampled_losses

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

    def __init__(self, validation_rows: int) -> None:
        self._rows = validation_rows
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

    def completed(self, evidence: Evidence) -> Evidence:
        """With all else that was measured of its coalitions."""
        if not len(evidence.coalitions):
            return evidence
        found, by_loss = self.find(evidence.coalitions), None
        if not (evidence.method.by_class or evidence.steps or np.isnan(found.losses).any()):
            by_loss = self.resampled(
                replace(evidence, utilities=found.losses), found.resampled_losses
            )
        return replace(self.resampled(evidence, found.resampled), by_loss=by_loss)

    def resampled(self, evidence: Evidence, moved: NDArray[np.float32]) -> Evidence:
        """With these resamples, if all were measured."""
        known = np.isfinite(moved).all()
        return replace(evidence, resampled=moved, validation_rows=self._rows) if known else evidence
