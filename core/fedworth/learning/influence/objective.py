"""What a convex linear model minimises, row by row. Outputs are `[..., outputs, rows]`."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus


class Terms(NamedTuple):
    """Some rows, as terms of a sum of losses."""

    features: Tensor
    """`[rows, width]`, with the intercept."""
    truth: Tensor
    """`[outputs, rows]`"""
    weights: Tensor
    """`[rows]`"""

    def to(self, dtype: torch.dtype) -> "Terms":
        return Terms(*(each.to(dtype) for each in self))


@dataclass(frozen=True, eq=False)
class Objective:
    """(The rows' losses, weighed and summed) / N + l2 / 2 · ‖W − centre‖²."""

    quadratic: bool
    """The loss is half the squared error, so a Newton step is exact. Otherwise it is log loss."""
    l2: float
    rows: int | None
    """N. With None, it is the coalition's own rows."""
    centre: Tensor
    """`[outputs]`: the intercepts that the penalty pulls to."""
    class_weights: Tensor | None = None

    @property
    def outputs(self) -> int:
        return len(self.centre)

    @property
    def coupled(self) -> int:
        """How many outputs a row's curvature ties together: all of a softmax, and else one."""
        return 1 if self.quadratic else self.outputs

    @property
    def bend(self) -> float:
        """A loss's second derivative at zero."""
        return 1 if self.quadratic else 1 / (4 if self.outputs == 1 else self.outputs)

    def divisor(self, members: int) -> int:
        return self.rows or max(members, 1)

    def means(self, outputs: Tensor) -> Tensor:
        """The predictions. Less the truth, they are the losses' slopes."""
        if self.quadratic:
            return outputs
        return outputs.sigmoid() if self.outputs == 1 else outputs.softmax(-2)

    def measured(self, outputs: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
        """The losses `[models, rows]` and their slopes. It overwrites `outputs`."""
        if self.quadratic:
            slopes = outputs.sub_(truth)
            return slopes.square().sum(-2) / 2, slopes
        if self.outputs == 1:
            losses = softplus(outputs * (1 - 2 * truth), threshold=40)[..., 0, :]
            return losses, outputs.sigmoid_().sub_(truth)
        outputs -= outputs.amax(-2, keepdim=True)
        own = outputs.gather(-2, truth.max(-2, keepdim=True).indices.expand(len(outputs), 1, -1))
        # Powers of two take half the time of powers of e.
        total = outputs.div_(math.log(2)).exp2_().sum(-2, keepdim=True)
        return (total.log() - own)[:, 0], outputs.div_(total).sub_(truth)

    def bends(self, means: Tensor) -> Tensor:
        """`[coupled, rows]`: the diagonal of each row's curvature."""
        return torch.ones_like(means[:1]) if self.quadratic else means * (1 - means)

    def bent(self, means: Tensor, moves: Tensor) -> Tensor:
        """Each row's curvature times `moves` of its outputs."""
        if self.coupled == 1:
            return self.bends(means) * moves
        return means * (moves - (means * moves).sum(-2, keepdim=True))
