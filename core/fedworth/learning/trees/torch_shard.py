"""A shard on a GPU, in PyTorch. It gives the very numbers that the compiled kernels give."""

import numpy as np
import torch
from torch import Tensor

from fedworth.learning.devices import chunks, working_bytes
from fedworth.learning.sites import Data
from fedworth.learning.trees import fixed_point as fixed
from fedworth.learning.trees.fixed_point import REACH, STEP_BITS, UNIT, UNIT_BITS
from fedworth.learning.trees.shard import Histograms, Shard
from fedworth.learning.trees.splits import ASK, COLUMN, LEAVES, LEFT, MASK, NEITHER, Level, Splits

_HALF_STEP = 1 << (STEP_BITS - 1)
_TO_NUMBER = fixed.SCORE_BITS - fixed.NUMBER_BITS


class TorchShard(Shard):
    """Each row of each tree knows its open node, or is at −1. Nothing is moved or sorted."""

    def __init__(self, data: Data) -> None:
        super().__init__(data)
        self._device = self.codes.device
        starts, self._sigmoid, self._decay = self._tensors(self.starts, fixed.SIGMOID, fixed.DECAY)
        self._cells = self.codes + starts[:-1]

    def begin(self, inside: Tensor, weights: Tensor, start: Tensor) -> None:
        self._inside, self._weights = inside.to(self._device)[:, None], weights.to(self._device)
        self._scores = start.to(self._device).int()[:, None].repeat(len(inside), 1, inside.shape[1])
        self._nodes = torch.full_like(self._scores, -1)
        self._packed = torch.zeros_like(self._scores, dtype=torch.int64)

    def grow(self, before: Level, splits: Splits, after: Level, summed: bool) -> Histograms:
        outputs, opens = self._scores.shape[1], splits[:, ASK] != NEITHER
        is_root = np.repeat(after.roots, np.diff(after.nodes))
        left = np.full(len(splits), -1)
        left[opens] = np.flatnonzero(~is_root)[::2]
        wanted = is_root.copy()
        wanted[left[opens] + (splits[opens, ASK] != LEFT)] = True
        # Each table ends with an entry for the rows at −1.
        table, children, places, roots, begins = self._tensors(
            np.pad(splits, ((0, 1), (0, 0))),
            np.append(left, -1),
            np.append(np.where(wanted, wanted.cumsum() - 1, -1), -1),
            after.nodes[:-1, None, None] + np.arange(outputs)[:, None],
            after.roots[:, None, None],
        )
        begins = begins.bool()

        made = Histograms(np.zeros(after.asked[-1], np.int32), [], [])
        each = 8 * max(outputs * self._cells.numel(), np.diff(after.asked).max() * self.starts[-1])
        for part in chunks(len(roots), working_bytes(self._device) // each):
            self._apply(part, table, children)
            if after.roots[part].any():
                fresh = roots[part].where(self._inside[part], -1)
                self._nodes[part] = fresh.where(begins[part], self._nodes[part])
                self._packed[part] = self._gradients(part).where(begins[part], self._packed[part])
            if summed:
                asked = slice(after.asked[part.start], after.asked[part.stop])
                dense = self._histograms(part, places, asked).flatten()
                used = dense.nonzero()[:, 0]
                # One copy, since the CPU waits for each.
                cells, sums = torch.stack([used, dense[used]]).cpu().numpy()
                histograms, bins = np.divmod(cells, self.starts[-1])
                made.counts[asked] = np.bincount(histograms, minlength=asked.stop - asked.start)
                made.bins.append(bins.astype(np.int32))
                made.sums.append(sums)
        return made

    def scores(self, coalitions: slice) -> Tensor:
        return self._scores[coalitions]

    def _apply(self, part: slice, table: Tensor, children: Tensor) -> None:
        nodes = self._nodes[part].long()
        rows = torch.arange(nodes.shape[2], device=self._device)
        codes = self.codes[rows, table[nodes, COLUMN]].long()
        right, child = table[nodes, MASK + (codes >> 5)] >> (codes & 31) & 1, children[nodes]
        self._scores[part] += table[nodes, LEAVES + right].where(child < 0, 0).int()
        self._nodes[part] = (child + right).where(child >= 0, -1)

    def _gradients(self, part: slice) -> Tensor:
        scores, targets = self._scores[part].long(), self.targets.long()
        if self.classes == 0:
            gradient = (scores - targets + (1 << (_TO_NUMBER - 1))) >> _TO_NUMBER
            hessian = torch.full_like(gradient, 1 << fixed.NUMBER_BITS)
        else:
            if self.classes == 2:
                p = self._sigmoid[((scores + _HALF_STEP) >> STEP_BITS).clamp(-REACH, REACH) + REACH]
            else:
                behind = scores.amax(1, keepdim=True) - scores
                shares = self._decay[((behind + _HALF_STEP) >> STEP_BITS).clamp(max=REACH)]
                inverse = torch.floor_divide(UNIT << 32, shares.sum(1, keepdim=True))
                p = (shares * inverse + 2**31) >> 32
                targets = targets == torch.arange(self.classes, device=self._device)[:, None]
            gradient, hessian = p - UNIT * targets, p * (UNIT - p) >> UNIT_BITS
        gradient = gradient.clamp(-fixed.MAX_GRADIENT, fixed.MAX_GRADIENT)
        gradient, hessian = (
            (each * self._weights + UNIT // 2) >> UNIT_BITS for each in (gradient, hessian)
        )
        return gradient * 2**32 + hessian.clamp(min=1)

    def _histograms(self, part: slice, places: Tensor, asked: slice) -> Tensor:
        """`[histograms, bins]`. Atomic additions of whole numbers give the same in any order."""
        place, bins = places[self._nodes[part].long()], int(self.starts[-1])
        found = (place >= 0).nonzero(as_tuple=True)
        index = (place[found] - int(asked.start))[:, None] * bins + self._cells[found[2]]
        packed = self._packed[part][found][:, None].expand_as(index)
        dense = packed.new_zeros(int(asked.stop - asked.start), bins)
        dense.view(-1).index_add_(0, index.flatten(), packed.flatten())
        return dense

    def _tensors(self, *arrays: np.ndarray) -> list[Tensor]:
        """On the device, in one copy."""
        joined = np.concatenate([array.ravel() for array in arrays], dtype=np.int64)
        parts = (
            torch.from_numpy(joined)
            .to(self._device)
            .split_with_sizes([array.size for array in arrays])
        )
        return [part.view(array.shape) for part, array in zip(parts, arrays, strict=True)]
