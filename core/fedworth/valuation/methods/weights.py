"""A semivalue is a weight on each layer. Layer k holds the marginals that end at size k."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from fedworth.valuation.arrays import Bools, Floats, Ints
from fedworth.valuation.methods.method import Method

NEGLIGIBLE = 1e-13
"""Layers with less than this share of the largest weight are left out."""

COUNTLESS = 2**53 - 1
"""Counts of coalitions stop here."""


def layer_weights(method: Method, n: int) -> Floats:
    """The weights of layers 1 to n, which sum to 1. Logarithms keep them from overflowing."""
    logs = method.log_weights(np.arange(1, n + 1), n)
    weights: Floats = np.exp(logs - logs.max())
    weights[weights < NEGLIGIBLE] = 0
    weights /= weights.sum()
    return weights


def log_choose(n: int, k: Ints) -> Floats:
    return np.asarray(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1))


def choose(n: int, k: int) -> int:
    """The binomial coefficient, up to `COUNTLESS`."""
    return COUNTLESS if min(k, n - k) > 53 else min(math.comb(n, k), COUNTLESS)


@dataclass(frozen=True)
class Semivalue:
    """The same weights, regrouped by the size s = 0..n of the coalition that is scored.

    With S uniform among the coalitions of size s, player i's value is the sum over s of the
    mean of `v(S) · (level[s] + tilt[s] · ([i ∈ S] − s / n))`. So every utility informs every
    player, and no marginal has to be formed.
    """

    weights: Floats

    @classmethod
    def of(cls, method: Method, n: int) -> "Semivalue":
        return cls(layer_weights(method, n))

    @property
    def n(self) -> int:
        return len(self.weights)

    @cached_property
    def level(self) -> Floats:
        return -np.diff(self.weights, prepend=0, append=0)

    @cached_property
    def tilt(self) -> Floats:
        inside = np.arange(1, self.n) / self.n
        return np.pad(self.weights[:-1] / inside + self.weights[1:] / (1 - inside), 1)

    @cached_property
    def reach(self) -> Floats:
        """How much noise in the utilities of each size moves a value."""
        inside = np.arange(self.n + 1) / self.n
        return np.hypot(self.level, self.tilt * np.sqrt(inside * (1 - inside)))

    @cached_property
    def populations(self) -> Ints:
        """How many coalitions of each size an exact value needs.

        The coalition of all is always among them: its score is the measure for the values.
        """
        needed = [s == self.n or self.reach[s] > 0 for s in range(self.n + 1)]
        return np.array([choose(self.n, s) if need else 0 for s, need in enumerate(needed)])

    def coefficients(self, coalitions: Bools) -> Floats:
        """`[coalitions, players]`: the factor on each utility in the formula above."""
        sizes = coalitions.sum(1, keepdims=True)
        return np.asarray(self.level[sizes] + self.tilt[sizes] * (coalitions - sizes / self.n))

    def combine(self, coalitions: Bools, amounts: Floats) -> Floats:
        """`amounts @ coefficients(coalitions)`, without holding that matrix."""
        sizes = coalitions.sum(1)
        tilted = amounts * self.tilt[sizes]
        common = amounts @ self.level[sizes] - tilted @ sizes / self.n
        return np.asarray(common + np.einsum("c,cp->p", tilted, coalitions))
