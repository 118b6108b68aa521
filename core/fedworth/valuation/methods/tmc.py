"""Ghorbani and Zou, "Data Shapley" (2019): Shapley's value from truncated permutations."""

from dataclasses import dataclass

import numpy as np

from fedworth.valuation.arrays import Floats, Ints
from fedworth.valuation.methods.method import Method, Truncation


@dataclass(frozen=True)
class TruncatedMonteCarlo(Method):
    name = "tmc"
    title = "Truncated Monte Carlo"
    summary = "Shapley from fewer trainings, at the price of a small bias."
    estimator = "permutations"

    truncation: Truncation = 0.01

    def log_weights(self, k: Ints, n: int) -> Floats:
        return np.zeros(n)

    def heading(self, n: int) -> str:
        return "Truncated Monte Carlo Shapley"
