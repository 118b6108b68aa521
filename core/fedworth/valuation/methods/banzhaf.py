"""Wang and Jia, "Data Banzhaf" (2023): every coalition counts the same."""

from dataclasses import dataclass

from fedworth.valuation.arrays import Floats, Ints
from fedworth.valuation.methods.method import SemivalueMethod
from fedworth.valuation.methods.weights import log_choose


@dataclass(frozen=True)
class Banzhaf(SemivalueMethod):
    name = "banzhaf"
    title = "Banzhaf"
    summary = "What each one adds to any group of others, with all groups counting alike."

    def log_weights(self, k: Ints, n: int) -> Floats:
        return log_choose(n - 1, k - 1)
