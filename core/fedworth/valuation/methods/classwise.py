"""Class-wise Shapley: each class's cells play a game of their own.

Schoch et al., "CS-Shapley: Class-wise Shapley Values for Data Valuation in Classification" (2022).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np

from fedworth.parameters import choice, flag, whole
from fedworth.valuation.arrays import Bools, Floats
from fedworth.valuation.methods.method import INFLUENCE, Method, Truncation

DISCOUNTS: dict[str, Callable[[Floats], Floats]] = {
    "identity": np.positive,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "square": np.square,
    "log1p": np.log1p,
    "one": np.ones_like,
}
"""The choices for `f` and `g`. They have names so that an audit can apply them."""

_Discount = Annotated[str, lambda _, name: choice("function", name, DISCOUNTS)]


@dataclass(frozen=True)
class Classwise(Method):
    name = "classwise"
    title = "Class-wise Shapley"
    summary = "Values each one's rows class by class, to show which classes it helps."
    by_class = True

    f: _Discount = "identity"
    g: _Discount = "exp"
    normalise: Annotated[bool, flag] = True
    estimator: str = "stratified"
    draws: Annotated[int, partial(whole, most=10_000)] = 1
    truncation: Truncation = 0.0

    def class_utility(self, scores: Floats, y: int, cells: Bools) -> Floats:
        """f(a_in) · g(a_out), and 0 for a coalition with none of the class's cells."""
        inside, outside = scores[..., y], np.delete(scores, y, axis=-1).sum(-1)
        return np.where(cells.any(-1), DISCOUNTS[self.f](inside) * DISCOUNTS[self.g](outside), 0)

    def estimators(self) -> tuple[str, list[str]]:
        if self.truncation or self.draws > 1:
            return "`truncation` and `draws`", ["permutations"]
        return f"`{self.name}`", ["stratified", "permutations", INFLUENCE]

    def warnings(self, n: int) -> list[str]:
        return [
            "Class-wise values credit mislabelled data too. The payout rule `proportional` pays "
            "for it, whereas `steady` pays nothing to an owner who is shown not to help."
        ]
