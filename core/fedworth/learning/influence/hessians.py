"""The Hessian of a sum of rows' losses at one model: whole if it is small, and else never formed.

Models, and steps from them, are `[..., outputs, width]`.
"""

from functools import cached_property
from typing import Protocol

import torch
from torch import Tensor
from torch.linalg import vecdot

from fedworth.learning.influence.objective import Objective
from fedworth.learning.influence.rows import RowBlocks

MAX_SIDE = 2048
"""Of any square matrix."""
MAX_COUPLED_SIDE = 1024
"""Of a softmax's Hessian. Every row costs its square."""
RESIDUAL = 1e-4
MAX_PASSES = 200


class Hessian(Protocol):
    def solve(self, vectors: Tensor) -> Tensor:
        """Its inverse times `[vectors, outputs, width]`."""

    def quadratic(self, steps: Tensor) -> Tensor:
        """`[steps]`: each times the Hessian times itself."""

    def steps(
        self, features: Tensor, means: Tensor, pulls: Tensor, weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        """A Newton step for each row, whose own curvature is added with its entry in `weights`.

        A weight is negative for a row that leaves. `pulls` `[outputs, rows]` are minus the weighed
        slopes. Gives the steps, and the pulls corrected for leverage.
        """


def fits_whole(objective: Objective, width: int) -> bool:
    return objective.coupled * width <= (MAX_SIDE if objective.coupled == 1 else MAX_COUPLED_SIDE)


def hessian(
    objective: Objective, rows: RowBlocks, members: Tensor, model: Tensor, penalty: float
) -> Hessian:
    kind = Whole if fits_whole(objective, rows.width) else Implicit
    return kind(objective, rows, members, model.to(rows.dtype), penalty)


class Whole:
    """Outputs that are not coupled share one block of `width` squared."""

    def __init__(
        self, objective: Objective, rows: RowBlocks, members: Tensor, model: Tensor, penalty: float
    ) -> None:
        self._objective, self._dtype = objective, rows.dtype
        coupled, width = objective.coupled, rows.width
        self._side = side = coupled * width
        self._matrix = penalty * torch.eye(side, dtype=torch.float64, device=model.device)
        by_output = self._matrix.view(coupled, width, coupled, width).diagonal(dim1=0, dim2=2)
        for features, _, weights in rows.blocks(members, side // 4):
            means = objective.means(model @ features.T)
            if coupled == 1:
                self._matrix += (features.T * (objective.bends(means) * weights)) @ features
                continue
            # A softmax's curvature is diag(p) − p pᵀ.
            spread = (means.T[:, :, None] * features[:, None]).flatten(1)
            weighed = spread.T * weights
            self._matrix -= weighed @ spread
            by_output += (weighed @ features).view(coupled, width, width).permute(1, 2, 0)

    @cached_property
    def _inverse(self) -> Tensor:
        return torch.as_tensor(torch.linalg.inv(self._matrix))

    @cached_property
    def _by_feature(self) -> Tensor:
        """The inverse as `[width, coupled · coupled · width]`."""
        blocks = self._inverse.reshape(self._objective.coupled, -1, self._side)
        return blocks.transpose(0, 1).flatten(1).to(self._dtype)

    @cached_property
    def _rounded(self) -> Tensor:
        return self._matrix.to(self._dtype)

    def solve(self, vectors: Tensor) -> Tensor:
        solved = vectors.reshape(-1, self._side).double() @ self._inverse
        return solved.view(vectors.shape).to(self._dtype)

    def quadratic(self, steps: Tensor) -> Tensor:
        bent = steps.reshape(-1, self._side) @ self._rounded
        return torch.as_tensor(vecdot(bent.view(len(steps), -1), steps.flatten(1)))

    def steps(
        self, features: Tensor, means: Tensor, pulls: Tensor, weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        coupled, (count, width) = self._objective.coupled, features.shape
        solved = features @ self._by_feature
        if coupled == 1:
            leverage = vecdot(solved, features) * self._objective.bends(means)[0] * weights
            pulls = pulls / (1 + leverage)
            return pulls.T[:, :, None] * solved[:, None], pulls
        # By Woodbury's identity, in the space of the row's outputs.
        reach = (solved.view(count, -1, width) @ features[:, :, None]).view(count, coupled, -1)
        own = self._objective.bent(means, reach.permute(2, 1, 0)).permute(2, 1, 0)
        own = own * weights[:, None, None]
        identity = torch.eye(coupled, dtype=own.dtype, device=own.device)
        pulls = torch.linalg.solve(identity + own, pulls.T[:, :, None])
        steps = (pulls.mT @ solved.view(count, coupled, -1)).view(count, coupled, width)
        return steps, pulls[:, :, 0].T


class Implicit:
    """`solve` is exact, by conjugate gradients on the rows. All else takes only the diagonal,
    which holds most of the Hessian where the features lie along their principal axes."""

    def __init__(
        self, objective: Objective, rows: RowBlocks, members: Tensor, model: Tensor, penalty: float
    ) -> None:
        self._objective, self._rows, self._members = objective, rows, members
        self._model, self._penalty = model, penalty
        self._diagonal = torch.full_like(model, penalty)
        for features, _, weights in rows.blocks(members):
            bends = objective.bends(objective.means(model @ features.T))
            self._diagonal += (bends * weights) @ features.square()

    def solve(self, vectors: Tensor) -> Tensor:
        def dots(left: Tensor, right: Tensor) -> Tensor:
            return (left * right).sum((1, 2), keepdim=True).clamp(min=torch.finfo(left.dtype).tiny)

        solved, residual = torch.zeros_like(vectors), vectors.clone()
        direction = residual / self._diagonal
        size = first = dots(residual, direction)
        for _ in range(MAX_PASSES):
            bent = self._times(direction)
            length = size / dots(direction, bent)
            solved += length * direction
            residual -= length * bent
            eased = residual / self._diagonal
            size, former = dots(residual, eased), size
            if ((size <= RESIDUAL**2 * first) | (size == former)).all():
                break
            direction = eased + size / former * direction
        return solved

    def _times(self, vectors: Tensor) -> Tensor:
        product = vectors * self._penalty
        for features, _, weights in self._rows.blocks(self._members, vectors[..., 0].numel()):
            means = self._objective.means(self._model @ features.T)
            product += (self._objective.bent(means, vectors @ features.T) * weights) @ features
        return product

    def quadratic(self, steps: Tensor) -> Tensor:
        return steps.square().flatten(1) @ self._diagonal.flatten()

    def steps(
        self, features: Tensor, means: Tensor, pulls: Tensor, weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        # A leaving row is held against the others alone. Its leverage among all rows, 1 at most in
        # truth, could pass 1 here.
        bends, squares = (self._objective.bends(means) * weights).T, features.square()[:, None]
        others = self._diagonal + bends.clamp(max=0)[:, :, None] * squares
        solved = features[:, None] / others.clamp_(min=self._penalty)
        growth = 1 + vecdot(solved, features[:, None]).T * bends.abs().T
        joins = weights > 0
        corrected = torch.where(joins, pulls / growth, pulls * growth)
        return torch.where(joins, corrected, pulls).T[:, :, None] * solved, corrected
