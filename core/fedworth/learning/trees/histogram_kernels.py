"""Compiled loops over one shard's rows: gradients, partitions and histograms.

Each row of each tree is an entry of 64 bits: gradient << 32 | row << 16 | hessian. An open node is
a range of entries. With the row masked out, one addition sums both the gradient and the hessian.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from fedworth.learning.trees.compiling import compiled
from fedworth.learning.trees.fixed_point import (
    MAX_GRADIENT,
    NUMBER_BITS,
    REACH,
    SCORE_BITS,
    STEP_BITS,
    UNIT,
    UNIT_BITS,
)
from fedworth.learning.trees.splits import ASK, COLUMN, LEAVES, LEFT, MASK, NEITHER

Array = NDArray[Any]

_SUMS = ~0xFFFF0000
_HALF_STEP = 1 << (STEP_BITS - 1)
_TO_NUMBER = SCORE_BITS - NUMBER_BITS
# Numba lets a signed index count from the end, which costs a test in every innermost loop.
_index = np.uint64


@njit(inline="always")
def _row(entry: int) -> Any:
    return _index((entry >> 16) & 0xFFFF)


@njit(inline="always")
def _side(split: Array, code: int) -> Any:
    return split[_index(MASK + (code >> 5))] >> (code & 31) & 1


@njit(inline="always")
def _entry(row: int, gradient: int, hessian: int, weight: int) -> int:
    gradient = (min(max(gradient, -MAX_GRADIENT), MAX_GRADIENT) * weight + UNIT // 2) >> UNIT_BITS
    # At least 1, so that a bin is in use exactly if its hessian is not 0.
    hessian = max((hessian * weight + UNIT // 2) >> UNIT_BITS, 1)
    return gradient << 32 | row << 16 | hessian


@compiled
def _gradients(
    entries: Array,
    rows: Array,
    scores: Array,
    targets: Array,
    weights: Array,
    classes: int,
    sigmoid: Array,
    decay: Array,
) -> None:
    """Write `entries`, `[outputs · rows]`, from one coalition's `scores`, `[outputs, all rows]`."""
    count = len(rows)
    if classes == 0:
        for at in range(count):
            row = rows[at]
            residual = scores[0, row] - targets[row] + (1 << (_TO_NUMBER - 1))
            entries[at] = _entry(row, residual >> _TO_NUMBER, 1 << NUMBER_BITS, weights[row])
    elif classes == 2:
        for at in range(count):
            row = rows[at]
            step = min(max((scores[0, row] + _HALF_STEP) >> STEP_BITS, -REACH), REACH)
            p = sigmoid[_index(step + REACH)]
            hessian = p * (UNIT - p) >> UNIT_BITS
            entries[at] = _entry(row, p - UNIT * targets[row], hessian, weights[row])
    else:
        shares = np.empty(classes, np.int64)
        for at in range(count):
            row, most, total = rows[at], -(2**31), 0
            for y in range(classes):
                most = max(most, scores[y, row])
            for y in range(classes):
                step = min((most - scores[y, row] + _HALF_STEP) >> STEP_BITS, REACH)
                shares[y] = decay[_index(step)]
                total += shares[y]
            inverse = (UNIT << 32) // total
            for y in range(classes):
                p = (shares[y] * inverse + 2**31) >> 32
                gradient, hessian = p - UNIT * (targets[row] == y), p * (UNIT - p) >> UNIT_BITS
                entries[_index(y * count + at)] = _entry(row, gradient, hessian, weights[row])


@compiled
def _apply(entries: Array, codes: Array, scores: Array, split: Array, spare: Array) -> int:
    """Add the leaves to the scores; or else move the left rows to the front, and count them."""
    left = right = 0
    if split[ASK] == NEITHER:
        value, more = split[LEAVES], split[LEAVES + 1] - split[LEAVES]
        for at in range(len(entries)):
            row = _row(entries[at])
            scores[row] += value + more * _side(split, codes[row])
    else:
        # No branch, since a processor cannot predict a row's side. The rows keep their order.
        for at in range(len(entries)):
            entry = entries[at]
            entries[_index(left)] = spare[_index(right)] = entry
            side = _side(split, codes[_row(entry)])
            left, right = left + 1 - side, right + side
        for at in range(right):
            entries[_index(left + at)] = spare[at]
    return left


@compiled
def _histogram(
    entries: Array,
    cells: Array,
    widths: Array,
    starts: Array,
    commonest: Array,
    dense: Array,
    bins: Array,
    sums: Array,
) -> int:
    """Write the bins in use and their sums, and count them. `dense` is all zero, and stays so."""
    total, used = 0, 0
    for at in range(len(entries)):
        row, packed = _row(entries[at]), entries[at] & _SUMS
        total += packed
        for place in range(widths[row]):
            dense[cells[row, place]] += packed
    for column in range(len(commonest) if len(entries) else 0):
        first, end = _index(starts[column]), _index(starts[column + 1])
        rest = total
        for number in range(first, end):
            rest -= dense[number]
        dense[commonest[column]] = rest
        for number in range(first, end):
            packed = dense[number]
            dense[number] = 0
            bins[_index(used)], sums[_index(used)] = number, packed
            used += packed != 0
    return used


@compiled
def grow(
    first: int,
    end: int,
    shard: tuple[Array, Array, Array, Array, Array, Array, int, Array, Array],
    batch: tuple[Array, Array, Array, Array, Array],
    before: tuple[Array, Array, Array],
    after: tuple[Array, Array, Array, Array],
    reply: tuple[Array, Array, Array],
) -> int:
    """One round for the coalitions from `first` to `end`. Returns the bins that were written.

    A node is the start and end of its entries, and its output. With no room for `bins`, no
    histogram is made.
    """
    codes, cells, widths, starts, commonest, targets, classes, sigmoid, decay = shard
    rows, row_offsets, weights, entries, scores = batch
    parents, parent_offsets, splits = before
    nodes, node_offsets, asked_offsets, roots = after
    counts, bins, sums = reply
    outputs, used = scores.shape[1], 0
    dense, spare = np.zeros(starts[-1], np.int64), np.empty(len(targets), np.int64)
    for coalition in range(first, end):
        node, asked = node_offsets[coalition], asked_offsets[coalition]
        wanted = np.empty(asked_offsets[coalition + 1] - asked, np.int64)
        for parent in range(parent_offsets[coalition], parent_offsets[coalition + 1]):
            start, stop, output = parents[parent, 0], parents[parent, 1], parents[parent, 2]
            split, own = splits[parent], scores[coalition, output]
            middle = start + _apply(entries[start:stop], codes[split[COLUMN]], own, split, spare)
            if split[ASK] != NEITHER:
                wanted[(node - node_offsets[coalition]) // 2] = node + (split[ASK] != LEFT)
                nodes[node, 0], nodes[node, 1], nodes[node, 2] = start, middle, output
                nodes[node + 1, 0], nodes[node + 1, 1], nodes[node + 1, 2] = middle, stop, output
                node += 2
        if roots[coalition]:
            held = rows[row_offsets[coalition] : row_offsets[coalition + 1]]
            start = outputs * row_offsets[coalition]
            _gradients(
                entries[start:], held, scores[coalition], targets, weights, classes, sigmoid, decay
            )
            for output in range(outputs):
                node = wanted[output] = node_offsets[coalition] + output
                nodes[node, 0], nodes[node, 1], nodes[node, 2] = start, start + len(held), output
                start += len(held)
        for at in range(len(wanted) if len(bins) else 0):
            held_entries = entries[nodes[wanted[at], 0] : nodes[wanted[at], 1]]
            counts[asked + at] = _histogram(
                held_entries, cells, widths, starts, commonest, dense, bins[used:], sums[used:]
            )
            used += counts[asked + at]
    return used
