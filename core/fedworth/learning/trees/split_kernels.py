"""Compiled loops of the coordinator: the best split of each node, from its histogram.

A split's score is G² / (H + l2) added over its two sides, where G and H are sums of gradients and
hessians. A number is split at an edge, with its missing cells on either side. Text is split by
ranking its levels (Fisher, 1958).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedworth.learning.trees.compiling import compiled
from fedworth.learning.trees.fixed_point import MAX_LEAF, SCORE_BITS
from fedworth.learning.trees.splits import ASK, COLUMN, LEAVES, LEFT, MASK, NEITHER, RIGHT

Array = NDArray[Any]
Sums = tuple[float, float]
Found = tuple[float, int, float, float]
"""A score, the last place on the left or else −1, and the left side's gradient and hessian."""

RATE, L2, MIN_HESSIAN, LEVEL_HESSIAN, COLUMN_SHARE = range(5)
"""A coalition's settings. Text has many splits to choose from, so `LEVEL_HESSIAN` holds it back:
it is added to `L2`, and levels with less are not told apart."""
_index = np.uint64
_signed: Any = np.int64


@compiled
def _scan(
    sums: Array, first: int, end: int, total: Sums, l2: float, least: float, best: float
) -> Found:
    """The best cut of these bins that beats `best`. All other rows go right."""
    g = h = left_g = left_h = 0.0
    cut = -1
    for at in range(_index(first), _index(end - 1)):
        g += sums[at, 0]
        h += sums[at, 1]
        right_g, right_h = total[0] - g, total[1] - h
        # Compared as a fraction, since a division for every bin would take most of the time.
        above = g * g * (right_h + l2) + right_g * right_g * (h + l2)
        below = (h + l2) * (right_h + l2)
        if above > best * below and h >= least and right_h >= least:
            best, cut, left_g, left_h = above / below, _signed(at), g, h
    return best, cut, left_g, left_h


@compiled
def _rank(sums: Array, first: int, end: int, total: Sums, fewest: float, ranked: Array) -> int:
    """Write the levels' sums, keys and places in the order of their residuals, and count them.

    Levels with less hessian than `fewest` are ranked together, with −1 for their place.
    """
    mean, count = total[0] / total[1], 0
    rare_g, rare_h = total
    for at in range(first, end + 1):
        g, h = (sums[at, 0], sums[at, 1]) if at < end else (rare_g, rare_h)
        if h >= fewest or at == end:
            key, rank = (g - mean * h) / (h + fewest), count
            while rank > 0 and ranked[rank - 1, 2] > key:
                for part in range(4):
                    ranked[rank, part] = ranked[rank - 1, part]
                rank -= 1
            ranked[rank, 0], ranked[rank, 1] = g, h
            ranked[rank, 2], ranked[rank, 3] = key, at if at < end else -1
            rare_g, rare_h, count = rare_g - g, rare_h - h, count + 1
    return count


@compiled
def _choose(
    bins: Array,
    sums: Array,
    node: Array,
    columns: tuple[Array, Array],
    settings: Array,
    last: bool,
    split: Array,
    ranked: Array,
    salt: int,
    every_column: bool,
) -> bool:
    """Write the node's split, and tell if it has one. On the `last` level, it ends in leaves."""
    starts, is_text = columns
    at, end, total = _signed(node[0]), _signed(node[1]), (node[2], node[3])
    l2, least, fewest = settings[L2], settings[MIN_HESSIAN], settings[LEVEL_HESSIAN]
    # A gain within rounding is none.
    best = (total[0] ** 2 / (total[1] + l2) * (1 + 1e-9), -1, total[0], total[1])
    chosen, chosen_first, chosen_end, missing_left = 0, 0, 0, False
    for column in range(len(is_text) if total[1] >= 2 * least else 0):
        first, score = at, best[0]
        while at < end and bins[_index(at)] < starts[column + 1]:
            at += 1
        if at - first < 2 or not (every_column or _is_drawn(salt, column, settings[COLUMN_SHARE])):
            continue
        if is_text[column]:
            count = _rank(sums, first, at, total, fewest, ranked)
            found = _scan(ranked, 0, count, total, l2 + fewest, least, score)
            best = found if found[1] >= 0 else best
        else:
            has_missing = bins[first] == starts[column]
            found = _scan(sums, first, at, total, l2, least, score)
            if found[1] >= 0:
                # Where no cell was missing, one that is goes with the most rows.
                best, missing_left = found, has_missing or 2 * found[3] >= total[1]
            if has_missing:
                found = _scan(sums, first + 1, at, total, l2, least, best[0])
                if found[1] >= 0:
                    best, missing_left = found, False
        if best[0] > score:
            chosen, chosen_first, chosen_end = column, first, at

    _, cut, left_g, left_h = best
    right_g, right_h = total[0] - left_g, total[1] - left_h
    split[LEAVES] = _leaf(left_g, left_h, settings)
    split[LEAVES + 1] = _leaf(right_g, right_h, settings)
    split[COLUMN], split[ASK] = chosen, NEITHER
    _send_right_from(split, 256)
    if cut < 0:
        return False
    if not last and max(left_h, right_h) >= 2 * least:
        split[ASK] = LEFT if left_h <= right_h else RIGHT
    if is_text[chosen]:
        count = _rank(sums, chosen_first, chosen_end, total, fewest, ranked)
        # Levels that the node has no row of go where the rare ones do.
        rest_right = False
        for rank in range(cut + 1, count):
            rest_right |= ranked[rank, 3] < 0
        _send_right_from(split, 0 if rest_right else 256)
        for rank in range(count):
            if (rank > cut) != rest_right:
                code = bins[_signed(ranked[rank, 3])] - starts[chosen]
                split[MASK + (code >> 5)] ^= 1 << (code & 31)
    else:
        # Bins that the node has no row in are shared out between the two sides.
        below, above = bins[cut] - starts[chosen], bins[cut + 1] - starts[chosen]
        _send_right_from(split, (below + above) // 2 + 1 if below else 1)
        split[MASK] |= 0 if missing_left else 1
    return True


@compiled
def _is_drawn(salt: int, column: int, share: float) -> bool:
    """By a hash of the node's place, so that all coalitions draw alike, on any machine."""
    mixed = (salt * 5003 + column) & 0x7FFFFFFF
    for _ in range(3):
        mixed = ((mixed >> 15) ^ mixed) * 0x2C1B3C6D & 0x7FFFFFFF
    return mixed < share * 2**31


@compiled
def _leaf(gradient: float, hessian: float, settings: Array) -> float:
    step = -settings[RATE] * 2**SCORE_BITS * gradient / (hessian + settings[L2])
    return min(max(float(np.rint(step)), -MAX_LEAF), MAX_LEAF)


@compiled
def _send_right_from(split: Array, lowest: int) -> None:
    for word in range(8):
        split[MASK + word] = -1 << min(max(lowest - 32 * word, 0), 32)


@compiled
def search(
    first: int,
    end: int,
    store: tuple[Array, Array, Array],
    offsets: Array,
    columns: tuple[Array, Array],
    growing: tuple[Array, Array, Array],
    splits: Array,
) -> None:
    """Split the open nodes of the coalitions `first` to `end`.

    `growing` holds each one's settings, whether this is its last level, and the level's number.
    """
    bins, sums, nodes = store
    ranked = np.empty((257, 4))
    for coalition in range(first, end):
        own, last, level = growing[0][coalition], growing[1][coalition], growing[2][coalition]
        for at in range(offsets[coalition], offsets[coalition + 1]):
            salt, node, split = level * 4099 + at - offsets[coalition], nodes[at], splits[at]
            # A node that the drawn columns cannot split may use the others.
            for attempt in range(2 if own[COLUMN_SHARE] < 1 else 1):
                if _choose(bins, sums, node, columns, own, last, split, ranked, salt, attempt == 1):
                    break
