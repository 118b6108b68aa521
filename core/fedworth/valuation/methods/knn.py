"""KNN-Shapley: the exact Shapley value of each row for a nearest-neighbour model.

Jia et al., "Efficient Task-Specific Data Valuation for Nearest Neighbor Algorithms" (2019).
"""

from dataclasses import dataclass
from typing import Annotated

from fedworth.parameters import whole
from fedworth.valuation.methods.rows import Parts, RowGame, RowMethod


@dataclass(frozen=True)
class NearestNeighbours(RowMethod):
    name = "knn"
    title = "KNN-Shapley"
    estimator_id = "knn/1"
    exact = True
    takes_base = False
    chance = "the choice of validation rows"
    summary = "A value is what rows add to the score of a nearest-neighbour model."

    k: Annotated[int, whole] = 10

    def parts(self, game: RowGame, seed: int) -> Parts:
        return game.neighbours(self.k, seed)

    def heading(self, n: int) -> str:
        return f"{self.title} (k = {self.k:,})"
