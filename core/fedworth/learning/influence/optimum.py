"""One coalition's model, and the models with one row more or less: by a step, or retrained.

The step is approximate leave-one-out: Rad and Maleki, "A Scalable Estimate of the Out-of-Sample
Prediction Error via Approximate Leave-One-Out Cross-Validation" (2020).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.linalg import vecdot

from fedworth.learning.influence.hessians import Hessian, fits_whole, hessian
from fedworth.learning.influence.objective import Objective, Terms
from fedworth.learning.influence.rows import RowBlocks
from fedworth.learning.linear.lbfgs import Solver
from fedworth.learning.linear.preconditioner import Preconditioner

MAX_ROUNDS = 20_000
SAMPLE_ROWS = 4096


class RowSteps(NamedTuple):
    steps: Tensor
    """`[rows, outputs, width]`"""
    features: Tensor
    pulls: Tensor
    """`[outputs, rows]`: a step is the inverse Hessian times its row's pulls and features."""

    @property
    def reach(self) -> Tensor:
        """`[rows]`: how far each step moves its own row's outputs."""
        return torch.as_tensor(vecdot(self.steps, self.features[:, None])).abs_().amax(1)


@dataclass(frozen=True)
class _ByHessian(Preconditioner):
    """A coalition's own Hessian, which one row more or less changes in only a few directions."""

    hessian: Hessian
    divisor: int

    def solve(self, vectors: Tensor, curvature: Tensor, l2: float) -> Tensor:
        solved = self.hessian.solve(vectors.view(len(vectors), -1, len(self.axes)))
        return solved.flatten(1).to(vectors.dtype) * self.divisor


@dataclass(frozen=True, eq=False)
class Optimum:
    objective: Objective
    rows: RowBlocks
    inside: Tensor
    """`[rows]`: whether each was trained on."""
    model: Tensor
    """`[outputs, width]`"""
    centre: Tensor
    """Of the penalty, in the same shape."""

    @cached_property
    def _members(self) -> Tensor:
        return self.inside.nonzero()[:, 0]

    @cached_property
    def _divisor(self) -> int:
        return self.objective.divisor(len(self._members))

    @cached_property
    def hessian(self) -> Hessian:
        penalty = self.objective.l2 * self._divisor
        return hessian(self.objective, self.rows, self._members, self.model, penalty)

    @cached_property
    def shrinking(self) -> Tensor | None:
        """The step from any row's joining, where that strengthens the penalty."""
        if self.objective.rows:
            return None
        pull = self.objective.l2 * (self.centre - self.model)
        return self.hessian.solve(pull[None].to(self.rows.dtype))[0]

    def signs(self, rows: Tensor) -> Tensor:
        """1 for a row that joins, and −1 for one that leaves."""
        return 1 - 2 * self.inside[rows].to(self.rows.dtype)

    def stepped(self, rows: Tensor) -> RowSteps:
        """Without the `shrinking`."""
        features, truth, weights = self.rows.take(rows)
        means = self.objective.means(self.model.to(features.dtype) @ features.T)
        weights = weights * self.signs(rows)
        steps, pulls = self.hessian.steps(features, means, (truth - means) * weights, weights)
        return RowSteps(steps, features, pulls)

    def retrained(self, rows: Tensor, share: float) -> Tensor:
        """`[1 + rows, outputs, width]`: from the model to the true optimum, first of the coalition
        itself and then with each row changed.

        One row can move a gradient by less than a training's tolerance. So these are solved to a
        finer one in double precision, starting from the model: until the gradient is under that
        `share` of what one row adds to it.
        """
        objective, outputs = self.objective, self.objective.outputs
        own = self.rows.take(torch.cat([rows[:1], rows])).to(torch.float64)
        signs = torch.cat([own.weights.new_zeros(1), self.signs(rows)])
        weights = own.weights * signs
        divisors = (signs * (not objective.rows) + self._divisor).clamp(min=1)
        if not objective.rows and not len(self._members):
            divisors = torch.ones_like(divisors)
        blocks = list(self.rows.blocks(self._members, len(signs) * outputs))
        offset = objective.l2 * (self.model - self.centre)

        def loss(live: Tensor, moves: Tensor) -> tuple[Tensor, Tensor]:
            models, features = self.model + moves, own.features[live, None]
            logits, truth = models @ features.mT, own.truth.T[live, :, None]
            losses, slopes = objective.measured(logits, truth)
            losses = losses[:, 0] * weights[live]
            gradients = slopes * weights[live, None, None] * features
            for block in blocks:
                features, truth, shares = block.to(torch.float64)
                by_row, slopes = objective.measured(models @ features.T, truth)
                losses += by_row @ shares
                gradients += slopes.mul_(shares) @ features
            # The solver's penalty is on the moves. `offset` makes it the model's.
            losses = losses / divisors[live] + (moves * offset).sum((1, 2))
            return losses, gradients / divisors[live, None, None] + offset

        sample = self._sample(own)
        scale = float(sample.square().mean(0).max().sqrt().clamp(min=1))
        weak = min(objective.l2 * self._divisor, 1)
        tolerance = max(share * weak / self._divisor, 1e-12) * scale
        solver = Solver(self._preconditioner(sample), objective.l2, tolerance, MAX_ROUNDS, 20)
        return solver.minimise(loss, (len(self._members) + 1) / divisors, outputs)

    def _preconditioner(self, sample: Tensor) -> Preconditioner:
        if not fits_whole(self.objective, self.rows.width):
            return Preconditioner.complete(sample)
        no_axes = sample.new_zeros(self.rows.width, 0), sample.new_zeros(0), 1.0
        return _ByHessian(*no_axes, self.hessian, self._divisor)

    def _sample(self, others: Terms) -> Tensor:
        """Some members' features, each scaled by the root of its curvature."""
        some = self._members[:: len(self._members) // SAMPLE_ROWS + 1]
        features, _, weights = self.rows.take(some).to(torch.float64) if len(some) > 1 else others
        bends = self.objective.bends(self.objective.means(self.model @ features.T)).mean(0)
        return features * (bends * weights).sqrt()[:, None]
