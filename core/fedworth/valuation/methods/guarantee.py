"""Sample sizes from the theorems of δ-Shapley (Watson et al.), as they are printed.

In this file `k` is the size of the coalition that a player joins, from 0 to n − 1.
"""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

from fedworth.errors import InputError
from fedworth.parameters import build, choice, flag, number, whole

CONSTANTS = {
    "strongly_convex": ("lipschitz", "kernel_bound", "convexity"),
    "convex_sgd": ("lipschitz", "smoothness", "steps", "loss_bound"),
    "non_convex": ("lipschitz", "smoothness", "steps", "loss_bound", "step_size"),
}


@dataclass(frozen=True)
class Guarantee:
    """A player's value is off by `a` or more with probability at most `b`."""

    a: float
    b: float
    theorem: str = "strongly_convex"
    lipschitz: float | None = None
    """L"""
    kernel_bound: float | None = None
    """C"""
    convexity: float | None = None
    """λ"""
    smoothness: float | None = None
    """β"""
    steps: float | None = None
    """T"""
    loss_bound: float | None = None
    """G"""
    step_size: float | None = None
    """c, where step t is at most c / t."""
    expected_utility: bool = False
    """Whether the utility is meant as the mean over all orders of training."""
    orders: int = 1
    """How many orders the game's utility is the mean of."""

    @classmethod
    def from_json(cls, spec: object) -> "Guarantee":
        guarantee = build(cls, "a guarantee", spec)
        checked: dict[str, Any] = {
            "a": number("a", guarantee.a),
            "b": number("b", guarantee.b, below=1),
            "orders": whole("orders", guarantee.orders),
        }
        used = CONSTANTS[choice("theorem", guarantee.theorem, CONSTANTS)]
        if flag("expected_utility", guarantee.expected_utility) and "steps" not in used:
            raise InputError("`expected_utility` needs the theorem `convex_sgd` or `non_convex`.")
        for name in sorted({name for names in CONSTANTS.values() for name in names}):
            if (value := getattr(guarantee, name)) is not None:
                checked[name] = number(name, value)
                if name not in used:
                    raise InputError(f"The theorem `{guarantee.theorem}` has no use for `{name}`.")
        return replace(guarantee, **checked)

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}

    def missing(self) -> list[str]:
        """The theorem's constants that are not given."""
        return [name for name in CONSTANTS[self.theorem] if getattr(self, name) is None]

    def samples(self, k: int, n: int) -> float:
        """m_k, not rounded. It is infinite where a theorem says nothing, so all are taken."""
        # Theorem 5 spends half of the error and of the risk on coalitions, and half on orders.
        a, b = (self.a / 2, self.b / 2) if self.expected_utility else (self.a, self.b)
        stability, risk = self._stability(k), math.log(2 * n / b)
        if self.theorem == "strongly_convex":
            return (stability / a) * (stability / a) / 2 * risk  # Theorem 2
        moment = self._second_moment(k)
        bernstein = (2 * moment + 4 * self._constant("loss_bound") * a / 3) / a / a * risk
        return bernstein if self.theorem == "convex_sgd" else 2 * bernstein  # Theorems 4 and 7

    def repeats(self, k: int, n: int, samples: int) -> float:
        """h of Theorem 5 and its corollaries: orders for each of a layer's `samples` coalitions."""
        if not self.expected_utility:
            return 1
        bound = self._constant("loss_bound")
        # Where stability gives no bound, a marginal still lies within ±G.
        moment = self._second_moment(k) if math.isfinite(self._stability(k)) else bound * bound
        risk = math.log(4 * n * samples / self.b)
        return 8 * (moment + bound * self.a / 3) / self.a / self.a * risk

    def largest_marginal(self, k: int) -> float:
        """What the theorem assumes of every marginal. SGD is stable only in expectation."""
        if self.theorem == "strongly_convex":
            return self._stability(k)
        return self._constant("loss_bound")

    def _second_moment(self, k: int) -> float:
        stability = self._stability(k)
        return stability * (stability + self._constant("loss_bound"))

    def _stability(self, k: int) -> float:
        """How much one more player can change the loss: Theorems 1, 3 and 6."""
        constants = [self._constant(name) for name in CONSTANTS[self.theorem]]
        if k < (2 if self.theorem == "non_convex" else 1):
            return math.inf
        if self.theorem == "strongly_convex":
            lipschitz, kernel_bound, convexity = constants
            return (lipschitz * kernel_bound) ** 2 / (2 * convexity * k)
        lipschitz, smoothness, steps, bound = constants[:4]
        if self.theorem == "convex_sgd":
            return 4 * steps * lipschitz**2 / (smoothness * k)
        c = constants[4]
        power = smoothness * c / (smoothness * c + 1)
        growth = math.pow(bound * steps, power) * math.pow(2 * c * lipschitz**2, 1 - power)
        return growth * (1 + 1 / smoothness / c) / (k - 1)

    def _constant(self, name: str) -> float:
        value = getattr(self, name)
        if value is None:
            raise InputError(
                f"The guarantee lacks `{name}`. The theorem `{self.theorem}` needs: "
                f"{', '.join(CONSTANTS[self.theorem])}."
            )
        return float(value)
