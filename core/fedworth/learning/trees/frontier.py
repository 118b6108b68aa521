"""The coordinator's histograms of a batch's open nodes."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray

from fedworth.learning.sites import Arrays
from fedworth.learning.trees.merge_kernels import merge
from fedworth.learning.trees.split_kernels import search
from fedworth.learning.trees.splits import ASK, NEITHER, WIDTH, Bools, Ints, Level, Splits, offsets
from fedworth.learning.trees.threads import across_coalitions
from fedworth.tables.binning import Binning

Floats = NDArray[np.float64]


class Replies(NamedTuple):
    """Where each shard's part of each histogram is in `bins` and `sums`: `[shards, histograms]`."""

    starts: Ints
    ends: Ints
    bins: NDArray[np.int32]
    sums: Ints

    @classmethod
    def of(cls, replies: Sequence[tuple[Arrays, Bools]], asked: int) -> Self:
        """From each site's reply, and which of the level's histograms it was asked for."""
        counts = np.zeros((sum(len(reply["counts"]) for reply, _ in replies), asked), np.int64)
        first = 0
        for reply, own in replies:
            counts[first : (first := first + len(reply["counts"])), own] = reply["counts"].numpy()
        ends = counts.cumsum().reshape(counts.shape)
        bins, sums = (
            np.concatenate(parts) if len(parts) != 1 else parts[0]
            for name in ("bins", "sums")
            for parts in [[reply[name].numpy() for reply, _ in replies]]
        )
        return cls(ends - counts, ends, bins, sums)


def is_well_formed(reply: Arrays, shards: int, asked: int, bins: int) -> bool:
    """Whether the kernels, which check no index, can be given this reply."""
    kinds = {"counts": torch.int32, "bins": torch.int32, "sums": torch.int64}
    if {name: array.dtype for name, array in reply.items()} != kinds:
        return False
    counts, numbers, sums = (reply[name].numpy() for name in kinds)
    return bool(
        counts.shape == (shards, asked)
        and numbers.shape == sums.shape == (counts.sum(dtype=np.int64),)
        and counts.min() >= 0
        and numbers.view(np.uint32).max(initial=0) < bins
    )


class Frontier:
    def __init__(self, binning: Binning, bounds: Floats) -> None:
        """`bounds` is `[coalitions, 2]`: the most that true gradients and hessians add up to.

        It is `[coalitions, 0]` where the replies are this process's own, and need no check.
        """
        self._columns = offsets(np.array(binning.sizes)), np.array(binning.is_text)
        self._bounds = bounds
        # The parents' and the children's, in turn. Fresh memory for each level would be slower.
        self._buffers = [_buffers(0), _buffers(0)]
        self._nodes = np.empty((0, 4))

    def descend(
        self,
        before: Level,
        splits: Splits,
        after: Level,
        replies: Replies,
        growing: tuple[Floats, Bools, Ints] | None = None,
    ) -> Splits | None:
        """Take in a level's replies. None if they contradict themselves or the earlier ones.

        With `growing`, which `split_kernels.search` describes, gives the level's splits.
        """
        starts = self._columns[0]
        sizes = (self._nodes[:, 1] - self._nodes[:, 0] + 1) * (splits[:, ASK] != NEITHER)
        of_roots = after.roots * (after.nodes[1:] - after.nodes[:-1]) * (starts[-1] + 1)
        room = 2 * offsets(sizes.astype(np.int64))[before.nodes] + offsets(of_roots)
        self._buffers.reverse()
        if room[-1] > len(self._buffers[0][0]):
            self._buffers[0] = _buffers(room[-1] * 5 // 4)
        parents = (*self._buffers[1], self._nodes), before.nodes, splits
        self._nodes = np.empty((after.nodes[-1], 4))
        store = *self._buffers[0], self._nodes
        children = store, after.nodes, after.asked, after.roots, room
        chosen = np.empty((len(self._nodes), WIDTH), np.int32)

        def kernel(first: int, end: int) -> bool:
            sound = merge(first, end, starts, (*replies,), parents, children, self._bounds)
            if sound and growing:
                search(first, end, store, after.nodes, self._columns, growing, chosen)
            return bool(sound)

        return chosen if all(across_coalitions(kernel, 4 * room)) else None


def _buffers(size: int) -> tuple[NDArray[np.int32], Floats]:
    return np.empty(size, np.int32), np.empty((size, 2))
