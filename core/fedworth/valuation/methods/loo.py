"""Leave-one-out, as in Cook, "Detection of Influential Observation in Linear Regression" (1977)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fedworth.valuation.arrays import Floats, Ints
from fedworth.valuation.methods.method import INFLUENCE, Method


@dataclass(frozen=True)
class LeaveOneOut(Method):
    name = "loo"
    title = "Leave-one-out"
    summary = "What is lost without each one. Cheapest, but replaceable data has no value."
    semivalue = True

    estimator: str = "stratified"

    def estimators(self) -> tuple[str, list[str]]:
        return f"`{self.name}`", ["stratified", INFLUENCE]

    def to_json(self) -> dict[str, Any]:
        """Nodes of the first release know no parameter of this method."""
        return super().to_json() if self.reads_rows else {"name": self.name}

    def log_weights(self, k: Ints, n: int) -> Floats:
        return np.where(k == n, 0.0, -np.inf)
