"""Random values: the baseline that the papers' experiments compare a method with."""

from dataclasses import dataclass

import numpy as np

from fedworth.valuation.arrays import Floats, Game, Ints
from fedworth.valuation.methods.method import ClosedForm, Drawn

STEPS = 2**53


@dataclass(frozen=True)
class Random(ClosedForm):
    name = "random"
    title = "Random baseline"
    summary = "Random numbers that say nothing of the data. Only for comparisons."
    baseline = True
    estimator_id = "random/1"

    def record(self, game: Game, n: int, seed: int) -> dict[str, Ints]:
        return {"steps": np.random.default_rng(seed).integers(STEPS, size=n)}

    def values(self, drawn: Drawn, n: int) -> Floats:
        return drawn("steps", (n,), STEPS) / STEPS

    def heading(self, n: int) -> str:
        return "Random"

    def warnings(self, n: int) -> list[str]:
        return ["These values are random numbers: a baseline that says nothing about the data."]
