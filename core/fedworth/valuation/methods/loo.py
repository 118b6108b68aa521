"""Leave-one-out, as in Cook, "Detection of Influential Observation in Linear Regression" (1977)."""

from dataclasses import dataclass

import numpy as np

from fedworth.valuation.arrays import Floats, Ints
from fedworth.valuation.methods.method import Method


@dataclass(frozen=True)
class LeaveOneOut(Method):
    name = "loo"
    title = "Leave-one-out"
    summary = "What is lost without each one. Cheapest, but replaceable data has no value."
    semivalue = True

    def log_weights(self, k: Ints, n: int) -> Floats:
        return np.where(k == n, 0.0, -np.inf)
