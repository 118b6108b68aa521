"""What every estimator hands back, and the error bars that follow from it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from fedworth.valuation.arrays import Floats, magnitude


@dataclass(frozen=True)
class Moments:
    values: Floats
    deviations: Callable[[], Iterator[Floats]] | None = None
    """Blocks `[draws, players]` of each independent draw's pull on the values, scaled so that
    the values' covariance is the sum of `block.T @ block`. None where the values are exact."""

    def mapped(self, values: Floats, derivative: Callable[[Floats], Floats]) -> "Moments":
        """The moments of a smooth function of the values, by the delta method."""
        deviations = self.deviations
        return Moments(values, deviations and (lambda: map(derivative, deviations())))


def stratum_deviations(draws: Floats, population: float = np.inf) -> Floats:
    """For the mean of `draws` `[count, players]`, taken from a population without replacement."""
    count = len(draws)
    factor = np.sqrt((1 - count / population) / (count * (count - 1)))
    return np.asarray((draws - draws.mean(0)) * factor)


@dataclass(frozen=True)
class Errors:
    stderr: Floats
    share_stderr: Floats
    """Of each value's ratio to the sum of the positive values."""
    freedom: Floats
    """Degrees of freedom for Student's t. They are few when few draws hold most of the variance."""

    @classmethod
    def of(cls, moments: Moments) -> "Errors":
        unit = magnitude(moments.values)
        values = moments.values / unit
        positive = (values > 0).astype(float)
        total = values @ positive or 1.0
        shares = values * positive / total
        variance, fourth, of_shares = np.zeros((3, len(values)))
        for deviations in moments.deviations() if moments.deviations else ():
            block = deviations / unit
            squares = block**2
            variance += squares.sum(0)
            fourth += np.einsum("dp,dp->p", squares, squares)
            moved = block - np.outer(block @ positive, shares)
            of_shares += np.einsum("dp,dp->p", moved, moved)
        freedom = np.divide(variance**2, fourth, out=np.ones(len(values)), where=fourth > 0)
        return cls(np.sqrt(variance) * unit, np.sqrt(of_shares) / total, freedom)
