"""Up to 65,535 of a site's rows, and their scores under a batch of coalitions' trees so far."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedworth.learning.interruption import check_interrupted
from fedworth.learning.sites import Data
from fedworth.learning.trees import histogram_kernels
from fedworth.learning.trees.fixed_point import DECAY, MAX_LEAF, SCORE_BITS, SIGMOID
from fedworth.learning.trees.splits import Ints, Level, Splits, offsets
from fedworth.learning.trees.threads import across_coalitions

MAX_TARGET = 1000 * MAX_LEAF


class Histograms(NamedTuple):
    """Only the bins in use, histogram after histogram. Bins are numbered through all columns."""

    counts: NDArray[np.int32]
    bins: list[NDArray[np.int32]]
    sums: list[NDArray[np.int64]]
    """gradient << 32 | hessian. Both lists are pieces, which the next round may overwrite."""


class Shard(ABC):
    def __init__(self, data: Data) -> None:
        assert data.codes is not None
        assert data.binning is not None
        self.codes, self.classes = data.codes, data.classes
        self.starts = offsets(np.array(data.binning.sizes))
        """Each column's first bin."""
        scaled = (data.targets * 2**SCORE_BITS).round().clamp(-MAX_TARGET, MAX_TARGET)
        self.targets = (data.targets if data.classes else scaled).to(torch.int32)

    @abstractmethod
    def begin(self, inside: Tensor, weights: Tensor, start: Tensor) -> None:
        """`inside` is `[coalitions, rows]`, `weights` `[rows]`, and `start` each output's score."""

    @abstractmethod
    def grow(self, before: Level, splits: Splits, after: Level, summed: bool) -> Histograms:
        """Apply the splits. If `summed`, give the histograms that the next level asks for."""

    @abstractmethod
    def scores(self, coalitions: slice) -> Tensor:
        """`[coalitions, outputs, rows]`, from the trees so far."""


class CpuShard(Shard):
    def __init__(self, data: Data) -> None:
        super().__init__(data)
        codes = self.codes.cpu().numpy()
        commonest = np.array([np.bincount(column).argmax() for column in codes.T])
        # A column's commonest bin follows from the others, so a row lists only its other cells.
        widths = (codes != commonest).sum(1)
        # Rows with equally many are together, which lets a processor predict the loop over them.
        self._order = widths.argsort(stable=True)
        codes, widths = codes[self._order], widths[self._order]
        kept = (codes == commonest).argsort(axis=1, stable=True)[:, : widths.max()]
        cells = np.take_along_axis(codes, kept, axis=1) + self.starts[kept]
        self._width = int(widths.mean())
        self._shard = (
            np.ascontiguousarray(codes.T),
            cells.astype(np.uint16 if self.starts[-1] <= 2**16 else np.uint32, "C"),
            *(widths.astype(np.uint16), self.starts, commonest + self.starts[:-1]),
            *(self.targets.cpu().numpy()[self._order], self.classes, SIGMOID, DECAY),
        )
        self._places = torch.from_numpy(self._order.argsort())

    def begin(self, inside: Tensor, weights: Tensor, start: Tensor) -> None:
        self._bins, self._sums = np.empty(0, np.int32), np.empty(0, np.int64)
        mask, outputs = inside.cpu().numpy().take(self._order, axis=1), len(start)
        rows = np.broadcast_to(np.arange(mask.shape[1], dtype=np.uint16), mask.shape)[mask]
        self._entries = outputs * mask.sum(1)
        self._scores = start.cpu().int()[:, None].repeat(len(mask), 1, mask.shape[1])
        self._batch = (
            *(rows, offsets(mask.sum(1)), weights.cpu().int().numpy()[self._order]),
            *(np.empty(outputs * len(rows), np.int64), self._scores.numpy()),
        )
        self._nodes = np.empty((0, 3), np.int64)

    def grow(self, before: Level, splits: Splits, after: Level, summed: bool) -> Histograms:
        check_interrupted()
        parents, self._nodes = self._nodes, np.empty((after.nodes[-1], 3), np.int64)
        counts, asked = np.zeros(after.asked[-1], np.int32), after.asked[1:] - after.asked[:-1]
        most_bins = np.minimum(asked * self.starts[-1], self._entries * len(self.starts))
        # The kernel writes one bin past the last that is in use.
        room = offsets((most_bins + (asked > 0)) * summed)
        if room[-1] > len(self._bins):
            self._bins, self._sums = (np.empty(room[-1], kind) for kind in (np.int32, np.int64))
        earlier = parents, before.nodes, splits
        later = self._nodes, after.nodes, after.asked, after.roots

        def kernel(first: int, end: int) -> slice:
            own = slice(room[first], room[end])
            reply = counts, self._bins[own], self._sums[own]
            arrays = self._shard, self._batch, earlier, later, reply
            return slice(own.start, own.start + histogram_kernels.grow(first, end, *arrays))

        pieces = across_coalitions(kernel, self._work(before, after, summed) + room)
        return Histograms(counts, [self._bins[p] for p in pieces], [self._sums[p] for p in pieces])

    def scores(self, coalitions: slice) -> Tensor:
        return self._scores[coalitions].index_select(2, self._places)

    def _work(self, before: Level, after: Level, summed: bool) -> Ints:
        live = after.roots | (before.nodes[1:] > before.nodes[:-1])
        return offsets(
            self._entries * live * (2 + self._width * summed * (1 + 2 * after.roots) // 3)
        )
