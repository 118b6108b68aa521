"""Finding a linear model's penalty and the size of trees, on the full coalition.

Candidates are compared by log loss or squared error, whatever the order's metric. On a few hundred
rows, a metric that counts right answers would choose by luck.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from fedworth.learning.devices import chunks
from fedworth.learning.linear.logistic import Logistic
from fedworth.learning.linear.ridge import Ridge, SparseRidgeTrainer
from fedworth.learning.metrics import row_losses
from fedworth.learning.model import Model
from fedworth.learning.sites import Cohort, Data
from fedworth.learning.trees.growth import Growth
from fedworth.learning.trees.model import Trees
from fedworth.learning.trees.splits import Bools

PENALTIES = (300, 100, 30, 10, 3, 1, 0.3, 0.1)
"""l2 · N, which is 1 / C in scikit-learn. A stronger one takes fewer rounds."""
SPARSE_PENALTIES = (*PENALTIES[1:], 0.03)
"""A word is in few rows, and needs a weaker one."""
ROUGH_TOLERANCE = 3e-4
"""Enough to rank them, in a quarter of the rounds."""
NEAR = 0.003
"""Losses that differ by this part of themselves are a tie."""
DOUBT = 0.5
"""So are those of two kinds of model that differ by this many standard errors."""
PATIENCE = 12
"""Trees. A candidate stops once so many have brought it next to nothing."""
HOPE = 3
"""It also stops if so many times their gain would still not catch up with the best."""


@dataclass(frozen=True)
class Candidate:
    model: Model
    losses: Tensor
    """Of each validation row."""

    @property
    def loss(self) -> float:
        return float(self.losses.mean())


def cheapest_of_the_best(candidates: Sequence[Candidate], doubt: float = 0) -> Candidate:
    """The first whose loss is a near tie with the least."""
    best = min(candidates, key=lambda candidate: candidate.loss)

    def ties(candidate: Candidate) -> bool:
        error = float((candidate.losses - best.losses).std(correction=0)) / len(best.losses) ** 0.5
        return candidate.loss - best.loss <= max(NEAR * best.loss, doubt * error)

    return next(filter(ties, candidates))


def tune_linear(model: Logistic | Ridge, cohort: Cohort, validation: Data) -> Candidate:
    """All penalties are trained at once, or as many as fit if the features are sparse."""
    penalties = PENALTIES if validation.sparse is None else SPARSE_PENALTIES
    middle, count = penalties[len(penalties) // 2], len(penalties)
    rough = replace(model, tolerance=ROUGH_TOLERANCE) if isinstance(model, Logistic) else model
    trainer = replace(rough, l2=middle / cohort.total_rows).trainer(cohort, validation, 0)
    if isinstance(trainer, SparseRidgeTrainer):
        trainer.solver = replace(trainer.solver, tolerance=ROUGH_TOLERANCE)
    everyone = torch.ones(count, cohort.n_players, dtype=torch.bool, device=cohort.device)
    losses: list[Tensor] = []
    for part in chunks(count, count if validation.sparse is None else trainer.batch_size):
        trainer.strengths = trainer.validation.new_tensor(penalties[part]) / middle
        losses += trainer.utilities(everyone[part], lambda each: row_losses(each, validation))
    models = (replace(model, l2=float(f"{each / cohort.total_rows:.2g}")) for each in penalties)
    return cheapest_of_the_best([*map(Candidate, models, losses)])


def tune_trees(
    models: Sequence[Trees], cohort: Cohort, validation: Data, to_beat: float
) -> Iterator[Candidate]:
    """Each of `models` with its best number of trees. All are trained at once."""
    curves: list[list[Candidate]] = [[] for _ in models]
    least: list[list[float]] = [[] for _ in models]

    def watch(growth: Growth, finished: Bools) -> None:
        for at in np.flatnonzero(finished).tolist():
            trees, own = int(growth.grown[at]), least[at]
            losses = row_losses(growth.outputs(slice(at, at + 1)), validation)[0]
            # A batch may begin again, after a node's restart.
            curves[at][trees - 1 :] = [Candidate(replace(models[at], trees=trees), losses)]
            own[trees - 1 :] = [min([*own[: trees - 1][-1:], curves[at][-1].loss])]
            if trees > PATIENCE:
                gain = own[-1 - PATIENCE] - own[-1]
                if gain < NEAR * own[-1] or own[-1] - HOPE * gain > to_beat:
                    growth.trees[at] = trees

    everyone = torch.ones(len(models), cohort.n_players, dtype=torch.bool, device=cohort.device)
    models[0].trainer(cohort, validation, 0).grow(everyone, models, watch=watch)
    return map(cheapest_of_the_best, curves)
