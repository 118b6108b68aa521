"""The features' second moments, which shape every coalition's Hessian alike.

They come from a sample `[rows, width]`. A poor sample costs rounds, never accuracy.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

WIDEST_COMPLETE = 1024
SAMPLE_ROWS = 512


@dataclass(frozen=True)
class Preconditioner:
    """A mean square of `spread` along each of `axes`, and of `rest` in all other directions."""

    axes: Tensor
    """`[width, kept]`, orthonormal columns."""
    spread: Tensor
    """`[kept]`"""
    rest: float

    @property
    def width(self) -> int:
        return len(self.axes)

    @classmethod
    def complete(cls, features: Tensor) -> "Preconditioner":
        """Every axis, in double precision, for problems that are hard in all directions."""
        rows, width = features.shape
        if width > WIDEST_COMPLETE:
            return cls.principal(features, SAMPLE_ROWS // 2, torch.float64)
        mean = features.mean(0)
        centred = features - mean
        covariance = centred.T @ centred / rows
        # A small sample misses directions that other rows have. Shrinking restores them.
        variances = covariance.diagonal()
        shrinkage = min(1.0, 0.1 * width / rows)
        variances = torch.where(variances > 0, variances, 1 / rows)
        moments = covariance.lerp(variances.diag(), shrinkage) + mean.outer(mean)
        spread, axes = torch.linalg.eigh(moments)
        spread = spread.clamp(min=0)
        return cls(axes, spread, float(spread[0]))

    @classmethod
    def principal(
        cls, features: Tensor, most: int, dtype: torch.dtype, negligible: float = 0
    ) -> "Preconditioner":
        """The longest axes; or none, if even the longest has a `negligible` spread."""
        sample = features[:: -(-len(features) // SAMPLE_ROWS)]
        _, lengths, axes = torch.linalg.svd(sample, full_matrices=False)
        spread, width = lengths.square() / len(sample), sample.shape[1]
        kept = min(most, len(spread) // 2) if spread[0] > negligible else 0
        mean, rest = float(spread.sum()) / width, float(spread[kept:].sum()) / (width - kept)
        # A small coalition's rows stray from the sample's axes. Trusting them by half saves rounds.
        spread, rest = (spread[:kept] + mean) / 2, (rest + mean) / 2
        return cls(axes[:kept].T.contiguous().to(dtype), spread.to(dtype), rest)

    def solve(self, vectors: Tensor, curvature: Tensor, l2: float) -> Tensor:
        """Overwrites `[batch, outputs · width]` by (curvature · moments + l2)⁻¹ times it."""
        across = (curvature * self.rest + l2).reciprocal_()[:, None]
        if not len(self.spread):
            return vectors.mul_(across)
        gain = curvature.outer(self.spread).add_(l2).reciprocal_().sub_(across)
        along = self._along(vectors).mul_(gain[:, None]).flatten(0, 1)
        vectors.mul_(across).view(len(along), -1).addmm_(along, self.axes.T)
        return vectors

    def weigh(self, vectors: Tensor, squared_lengths: Tensor) -> Tensor:
        """`[batch]`: each vector times the moments times itself."""
        weighed = squared_lengths * self.rest
        if len(self.spread):
            weighed += (self._along(vectors).square_() @ (self.spread - self.rest)).sum(1)
        return weighed

    def _along(self, vectors: Tensor) -> Tensor:
        return vectors.view(len(vectors), -1, len(self.axes)) @ self.axes


@dataclass(frozen=True)
class SparsePreconditioner(Preconditioner):
    """With so many `sparse` features before the others, each with the same mean square."""

    sparse: int
    sparse_spread: float

    @property
    def width(self) -> int:
        return self.sparse + len(self.axes)

    def solve(self, vectors: Tensor, curvature: Tensor, l2: float) -> Tensor:
        sparse, dense = self._parts(vectors)
        sparse.div_((curvature * self.sparse_spread + l2)[:, None, None])
        solved = super().solve(dense.contiguous().flatten(1).clone(), curvature, l2)
        dense.copy_(solved.view_as(dense))
        return vectors

    def weigh(self, vectors: Tensor, squared_lengths: Tensor) -> Tensor:
        dense = self._parts(vectors)[1].contiguous().flatten(1)
        own = dense.square().sum(1)
        return super().weigh(dense, own) + (squared_lengths - own) * self.sparse_spread

    def _parts(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        by_output = vectors.view(len(vectors), -1, self.width)
        return by_output[..., : self.sparse], by_output[..., self.sparse :]
