"""Encoded rows, handed out in blocks so that no second copy of them all is made."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fedworth.learning.devices import chunks, working_bytes
from fedworth.learning.influence.objective import Terms
from fedworth.learning.linear.model import with_intercept
from fedworth.learning.sites import Data


@dataclass(frozen=True, eq=False)
class RowBlocks:
    data: Data
    outputs: int
    class_weights: Tensor | None
    dtype: torch.dtype = torch.float64
    turned: Tensor | None = None
    """The features and the intercept along other axes, if they are to be used instead."""

    def __len__(self) -> int:
        return len(self.data.targets)

    @property
    def width(self) -> int:
        return self.data.features[0].numel() + 1 if self.turned is None else self.turned.shape[1]

    def everyone(self) -> Tensor:
        return torch.arange(len(self), device=self.data.targets.device)

    def take(self, rows: Tensor) -> Terms:
        targets = self.data.targets[rows]
        if self.turned is None:
            features = with_intercept(self.data.features.index_select(0, rows), self.dtype)
        else:
            features = self.turned.index_select(0, rows)
        truth = targets[None]
        if self.data.classes:
            truth = (
                torch.arange(self.data.classes, device=rows.device)[-self.outputs :, None] == truth
            )
        weights = (
            torch.ones_like(rows) if self.class_weights is None else self.class_weights[targets]
        )
        return Terms(features, truth, weights).to(self.dtype)

    def blocks(self, rows: Tensor, numbers: int = 0) -> Iterator[Terms]:
        """`numbers` is how many the caller will hold for each row, if more than its features."""
        return (self.take(rows[part]) for part in self.parts(len(rows), numbers))

    def parts(self, count: int, numbers: int = 0) -> Iterator[slice]:
        room = working_bytes(self.data.targets.device) // self.dtype.itemsize
        # A product with fewer rows would spend its time on reading the other matrix.
        return chunks(count, max(room // max(numbers, self.width), 64))

    def along(self, axes: Tensor) -> "RowBlocks":
        """`axes` is `[width, kept]`."""
        axes = axes.to(self.dtype)
        turned = torch.cat([block.features @ axes for block in self.blocks(self.everyone())])
        return replace(self, turned=turned)

    def principal_axes(self) -> Tensor:
        """`[width, kept]`, spanning all rows. It holds a square of the rows or the width."""
        exact = replace(self, dtype=torch.float64)
        if len(self) < self.width:
            features = exact.take(self.everyone()).features
            return torch.as_tensor(torch.linalg.svd(features, full_matrices=False).Vh.T)
        squares = sum(block.features.T @ block.features for block in exact.blocks(self.everyone()))
        return torch.as_tensor(torch.linalg.eigh(squares).eigenvectors)
