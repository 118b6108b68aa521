"""Compiled loops of the coordinator: adding up the sites' histograms, level by level.

A histogram is a range of a store's `bins` and `sums`, which hold only the bins in use, in order.
Sums are whole numbers in doubles, where they are exact. A node is the start and end of its
histogram, then its gradient and its hessian.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedworth.learning.trees.compiling import compiled
from fedworth.learning.trees.splits import ASK, LEFT, NEITHER

Array = NDArray[Any]
Store = tuple[Array, Array, Array]
"""`bins`, `sums` and `nodes`."""

_index = np.uint64


@compiled
def _add(replies: tuple[Array, Array, Array, Array], asked: int, dense: Array) -> float:
    """Add every shard's part of one histogram to `dense`. Returns the sum of their hessians."""
    starts, ends, bins, sums = replies
    total = 0
    for shard in range(len(starts)):
        for at in range(_index(starts[shard, asked]), _index(ends[shard, asked])):
            number, hessian = _index(bins[at]), sums[at] & 0xFFFFFFFF
            dense[number, 0] += sums[at] >> 32
            dense[number, 1] += hessian
            total += hessian
    return total


@compiled
def _close(store: Store, node: int, start: int, end: int, starts: Array, most: Array) -> bool:
    """Enter a node. If there is a `most` for its gradients and hessian, tell whether it is sound:
    within those, and with every column adding up to the same."""
    bins, sums, nodes = store
    at, sound = _index(start), True
    for column in range(len(starts) - 1 if len(most) else 1):
        gradient = hessian = 0.0
        while at < end and bins[at] < starts[column + 1]:
            gradient += sums[at, 0]
            hessian += sums[at, 1]
            sound &= not len(most) or (abs(sums[at, 0]) <= most[0] and sums[at, 1] > 0)
            at += _index(1)
        sound &= column == 0 or (gradient == nodes[node, 2] and hessian == nodes[node, 3])
        nodes[node, 0], nodes[node, 1] = start, end
        nodes[node, 2], nodes[node, 3] = gradient, hessian
    return sound and (not len(most) or hessian <= most[1])


@compiled
def _divide(
    parents: Store, parent: int, dense: Array, store: Store, small: int, large: int
) -> tuple[int, int, float]:
    """Write the child in `dense` from `small` on, and the rest of its parent from `large` on.

    Returns where both end, and the child's hessians in the parent's bins.
    """
    old_bins, old_sums, old_nodes = parents
    bins, sums, _ = store
    found = 0.0
    for at in range(_index(old_nodes[parent, 0]), _index(old_nodes[parent, 1])):
        number = _index(old_bins[at])
        gradient, hessian = dense[number, 0], dense[number, 1]
        dense[number, 0] = dense[number, 1] = 0
        found += hessian
        one, other = _index(small), _index(large)
        bins[one], sums[one, 0], sums[one, 1] = number, gradient, hessian
        small += hessian != 0
        gradient, hessian = old_sums[at, 0] - gradient, old_sums[at, 1] - hessian
        bins[other], sums[other, 0], sums[other, 1] = number, gradient, hessian
        large += (hessian != 0) | (gradient != 0)
    return small, large, found


@compiled
def merge(
    first: int,
    end: int,
    starts: Array,
    replies: tuple[Array, Array, Array, Array],
    before: tuple[Store, Array, Array],
    after: tuple[Store, Array, Array, Array, Array],
    bounds: Array,
) -> bool:
    """Make the histograms of the open nodes of the coalitions `first` to `end`.

    Returns whether the replies were sound, as far as they were checked.
    """
    parents, parent_offsets, parent_splits = before
    store, node_offsets, asked_offsets, roots, room = after
    bins, sums, _ = store
    dense = np.zeros((starts[-1], 2))
    for coalition in range(first, end):
        node, asked, at = node_offsets[coalition], asked_offsets[coalition], room[coalition]
        parent = parent_offsets[coalition]
        while node < node_offsets[coalition + 1]:
            added, start, made = _add(replies, asked, dense), at, 1
            if roots[coalition]:
                for number in range(len(dense)):
                    bins[at], sums[at, 0], sums[at, 1] = number, dense[number, 0], dense[number, 1]
                    at += (dense[number, 1] != 0) | (dense[number, 0] != 0)
                    dense[number, 0] = dense[number, 1] = 0
                sound = _close(store, node, start, at, starts, bounds[coalition])
            else:
                while parent_splits[parent, ASK] == NEITHER:
                    parent += 1
                size = int(parents[2][parent, 1] - parents[2][parent, 0]) + 1
                small, large, found = _divide(parents, parent, dense, store, at, at + size)
                side = 0 if parent_splits[parent, ASK] == LEFT else 1
                sound = found == added
                sound &= _close(store, node + side, at, small, starts, bounds[coalition])
                sound &= _close(store, node + 1 - side, at + size, large, starts, bounds[coalition])
                at, parent, made = large, parent + 1, 2
            if not sound:
                return False
            node, asked = node + made, asked + 1
    return True
