"""What the estimator `influence` asks of a game, and what it keeps of the answers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from fedworth.valuation.arrays import Bools, Floats, Ints


class Changes(NamedTuple):
    """From each of some players' joining a coalition, or leaving it if it is a member.

    The first weighing of the validation set is the plain one. Any others are resamples.
    """

    before: Floats
    """`[weighings, 1, ...]`: the coalition's own scores. Only a class-wise game must give them."""
    changes: Floats
    """`[weighings, players, ...]`"""
    reach: Floats
    """`[players]`: how long each step is. A longer one is less sure."""


class Trained(Protocol):
    def step(self, players: Ints, resample: bool) -> Changes:
        """Predicted from this coalition's model."""

    def retrain(self, players: Ints, resample: bool) -> Changes:
        """Measured, by a training for each player."""


class Steps(Protocol):
    """A game in which one training predicts every player's marginal."""

    exact: bool
    """A step gives what a retraining would, however small the coalition."""
    smooth: bool
    """The score has no jumps, so marginals vary little between coalitions."""
    resamples: int
    seconds: float
    """What one coalition's steps cost an ordinary core, by a fixed formula."""

    def leverage(self, sizes: Ints) -> Floats:
        """About that of a player who joins a coalition of each size."""

    def trained(self, coalitions: Bools) -> Iterator[Trained]: ...


@dataclass(frozen=True, eq=False)
class StepRecord:
    """Its size is linear in the players, however long the run.

    An update is two coalitions' weighed marginals. Updates are dealt into groups, whose spread
    gives the error. The first stratum is the layers that are stepped, and any second is those
    that are trained for real.
    """

    sums: NDArray[np.float32]
    """`[strata, groups, players]`"""
    counts: Ints
    """`[strata, groups]`: the updates in each sum."""
    resampled: NDArray[np.float32]
    """`[strata, resamples, players]`: how far each resample moves a sum of some updates."""
    resampled_counts: Ints
    """`[strata]`"""
    doubts: NDArray[np.float32]
    """`[players]`: the sum of the marginals' sizes times their steps' reach."""
    checked: Ints
    """`[checked]`: the players that are retrained, drawn with replacement."""
    chances: Floats
    """`[checked]`: with which each was drawn."""
    misses: Floats
    """`[checks, checked]`: an update by steps, less the same update by retraining."""
    trainings: Ints
    """`[1]`"""

    def arrays(self) -> dict[str, np.ndarray]:
        return dict(vars(self))

    def is_sound(self, players: int) -> bool:
        if (self.counts.ndim, self.resampled.ndim, self.misses.ndim) != (2, 3, 2):
            return False
        strata, checked = len(self.counts), self.misses.shape[1:]
        shapes = {
            "sums": ((*self.counts.shape, players), "f"),
            "counts": (self.counts.shape, "i"),
            "resampled": ((strata, self.resampled.shape[1], players), "f"),
            "resampled_counts": ((strata,), "i"),
            "doubts": ((players,), "f"),
            "checked": (checked, "i"),
            "chances": (checked, "f"),
            "misses": (self.misses.shape, "f"),
            "trainings": ((1,), "i"),
        }
        return bool(
            all(
                (array.shape, array.dtype.kind) == shapes[name]
                and array.size
                and np.isfinite(array).all()
                for name, array in vars(self).items()
            )
            and self.counts.min() >= 0
            and np.count_nonzero(self.counts, axis=1).min() > 1
            and min(self.resampled_counts.min(), self.chances.min(), self.trainings[0]) > 0
            and 0 <= self.checked.min() <= self.checked.max() < players
        )
