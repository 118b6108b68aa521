"""Kwon and Zou, "Beta Shapley" (2022). The default favours small coalitions."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

from scipy.special import betaln

from fedworth.parameters import number
from fedworth.valuation.arrays import Floats, Ints
from fedworth.valuation.methods.method import SemivalueMethod
from fedworth.valuation.methods.weights import log_choose

_Shape = Annotated[float, partial(number, below=1e6)]


@dataclass(frozen=True)
class Beta(SemivalueMethod):
    name = "beta"
    title = "Beta Shapley"
    summary = "Like Shapley, but counts most what each one adds to a small group."

    alpha: _Shape = 16.0
    beta: _Shape = 1.0

    def log_weights(self, k: Ints, n: int) -> Floats:
        return log_choose(n - 1, k - 1) + betaln(k - 1 + self.beta, n - k + self.alpha)

    def heading(self, n: int) -> str:
        return f"Beta({self.alpha:g}, {self.beta:g})"
