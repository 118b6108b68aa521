"""A cheap imitation of the game whose values are known in closed form.

It serves as a control variate: an estimator samples only what the surrogate gets wrong. A bad
surrogate therefore costs precision, and never adds bias.

Within a size, a coalition is a vector x of standardised memberships, and the surrogate is

    offset[size] + scale[size] · (x · slopes[size] + Σ_r (x · u_r) (x · v_r)).

A few directions u_r suffice because a model sees its rows through a few sums.
"""

from dataclasses import dataclass

import numpy as np

from fedworth.valuation.arrays import Bools, Floats, Ints

TINY = 1e-30


@dataclass(frozen=True)
class Sample:
    """Scored coalitions, whose members among `inside` are uniform given how many they are.

    Any other player is present with probability one half.
    """

    coalitions: Bools
    utilities: Floats
    inside: Ints
    sizes: Ints
    """The distinct sizes within `inside`, in order."""
    layer: Ints
    """Each coalition's place in `sizes`."""

    @classmethod
    def of(cls, coalitions: Bools, utilities: Floats, inside: Ints) -> "Sample":
        sizes, layer = np.unique(coalitions[:, inside].sum(1), return_inverse=True)
        return cls(coalitions, utilities, inside, sizes, layer)

    @property
    def share(self) -> Floats:
        """The chance that a player of `inside` is present, at each size."""
        return self.sizes / len(self.inside)

    @property
    def deviation(self) -> Floats:
        return np.sqrt(np.maximum(self.share * (1 - self.share), TINY))

    def standardised(self, rows: Ints) -> Floats:
        """`[rows, players]`: memberships with mean 0 and variance 1 within each size."""
        layer, present = self.layer[rows, None], self.coalitions[rows]
        if len(self.inside) == present.shape[1]:
            x = present - self.share[layer]
            x *= 1 / self.deviation[layer]
            return x
        x = 2.0 * present - 1
        x[:, self.inside] = (present[:, self.inside] - self.share[layer]) / self.deviation[layer]
        return x


@dataclass(frozen=True)
class Surrogate:
    offset: Floats
    scale: Floats
    trend: Floats
    """`[sizes, terms]`: low powers of the size's logarithm, by which the slopes vary."""
    directions: Floats
    """`[players, rank]`: the u_r."""
    coefficients: Floats
    """`[players, terms + rank]`: a slope for each power, then the v_r."""

    def predict(self, x: Floats, layer: Ints) -> Floats:
        gates = np.hstack([self.trend[layer], x @ self.directions])
        shape = np.einsum("cg,cg->c", x @ self.coefficients, gates)
        return np.asarray(self.offset[layer] + self.scale[layer] * shape)

    def values(self, sample: Sample, level: Floats, tilt: Floats) -> Floats:
        """For each player of `inside`: Σ over sizes of level · mean + tilt · covariance with it."""
        n, terms = len(sample.inside), self.trend.shape[1]
        slopes, v = self.coefficients[:, :terms], self.coefficients[:, terms:]
        outside = np.setdiff1d(np.arange(len(v)), sample.inside)
        # Memberships sum to the size, so only the differences between players count.
        slopes, u, w = (
            m[sample.inside] - m[sample.inside].mean(0) for m in (slopes, self.directions, v)
        )
        diagonal = (u * w).sum(1)
        # The chances that one, two and three given players are all present.
        one = sample.share
        two = one * (sample.sizes - 1) / max(n - 1, 1)
        three = two * (sample.sizes - 2) / max(n - 2, 1)
        mixed = (one > 0) & (one < 1)
        variance = np.where(mixed, one * (1 - one), np.inf)

        square = (one - two) / variance * diagonal.sum() + (self.directions * v)[outside].sum()
        common = level @ (self.offset + self.scale * square)
        linear = slopes @ ((tilt * self.scale * (one - two) / np.sqrt(variance)) @ self.trend)
        skew = (tilt * self.scale) @ ((one - 3 * two + 2 * three) / variance)
        return np.asarray(common + linear + skew * (diagonal - diagonal.mean()))
