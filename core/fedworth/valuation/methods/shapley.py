"""Shapley, "A Value for n-Person Games" (1953): every layer counts the same."""

from dataclasses import dataclass

import numpy as np

from fedworth.valuation.arrays import Floats, Ints
from fedworth.valuation.methods.method import SemivalueMethod


@dataclass(frozen=True)
class Shapley(SemivalueMethod):
    name = "shapley"
    title = "Shapley"
    summary = "What each one adds to groups of all sizes. Gives small contributors more."
    equal_layers = True

    def log_weights(self, k: Ints, n: int) -> Floats:
        return np.zeros(n)
