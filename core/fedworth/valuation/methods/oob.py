"""Data-OOB: a row's mean score under the models of a bagging ensemble that did not see it.

Kwon and Zou, "Data-OOB: Out-of-bag Estimate as a Simple and Efficient Data Value" (2023).

A bootstrap sample lacks 37% of the rows, and by chance never lacks some row. Here a bag lacks a
third of them, and three bags in a row lack each row once.
"""

from dataclasses import dataclass
from typing import Annotated

from fedworth.parameters import choice, whole
from fedworth.valuation.methods.rows import Parts, RowGame, RowMethod

BAGS_PER_REPEAT = 3
SCORES = ("probability", "accuracy")


@dataclass(frozen=True)
class OutOfBag(RowMethod):
    name = "oob"
    title = "Data-OOB"
    estimator_id = "oob/1"
    chance = "the drawing of bags"
    summary = "A value is how well rows are predicted by models that were trained without them."

    bags: Annotated[int, lambda key, value: whole(key, value, least=6, most=3000)] = 24
    """Rounded up to whole repeats."""
    score: Annotated[str, lambda key, value: choice(key, value, SCORES)] = "probability"
    """For classes: what a model gives the row's label, or as in the paper whether it chooses it."""

    @property
    def trainings(self) -> int:
        return -(-self.bags // BAGS_PER_REPEAT) * BAGS_PER_REPEAT

    def parts(self, game: RowGame, seed: int) -> Parts:
        return game.out_of_bag(self.trainings // BAGS_PER_REPEAT, self.score, seed)
