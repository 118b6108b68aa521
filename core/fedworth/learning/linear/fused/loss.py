"""One coalition's log loss and gradient, from its own rows only."""

from typing import NamedTuple

from fedworth.learning.linear.fused.products import Floats, Ints, accumulate, project
from fedworth.learning.linear.fused.simd import (
    BYTES,
    below,
    equal,
    exp,
    full,
    load,
    log1p,
    maximum,
    store,
    total,
)
from fedworth.learning.trees.compiling import inner

BLOCK = 64
"""Rows. They are still in the nearest cache when the gradient reads them again."""


class Rows(NamedTuple):
    features: Floats
    """`[rows, width]`, with the intercept, and zeros up to a multiple of the lanes."""
    targets: Floats
    shares: Floats
    """What each row counts for."""
    players: Ints
    offsets: Floats
    """`[outputs]`, added to every row's logits."""


class Selection(NamedTuple):
    """Room for one coalition's rows, and a multiple of the lanes more."""

    chosen: Ints
    targets: Floats
    shares: Floats
    logits: Floats
    """`[outputs, BLOCK]`"""
    gradient: Floats
    """Of one block. Adding blocks, not rows, to the whole keeps single precision's error small."""


@inner
def select(rows: Rows, members: Floats, scale: float, into: Selection) -> int:
    """Returns how many rows it chose. Those that fill up the last vector count for nothing."""
    count = 0
    for row in range(len(rows.players)):
        into.chosen[count] = row
        count += members[rows.players[row]]
    for at in range(count):
        into.targets[at] = rows.targets[into.chosen[at]]
        into.shares[at] = rows.shares[into.chosen[at]] * scale
    for at in range(count, count + BYTES // rows.features.itemsize):
        into.chosen[at], into.targets[at], into.shares[at] = into.chosen[0], 0, 0
    return count


@inner
def evaluate(rows: Rows, own: Selection, count: int, weights: Floats, gradient: Floats) -> float:
    """Returns the loss, and writes its gradient."""
    loss, lanes = 0.0, BYTES // weights.itemsize
    gradient[:] = 0
    for first in range(0, count, BLOCK):
        size = min(BLOCK, count - first)
        chosen = own.chosen[first : first + (size + 3) // 4 * 4]
        project(weights, rows.features, chosen, own.logits)
        if len(own.logits) == 1:
            loss += _sigmoid(own, rows.offsets, first, size)
        else:
            loss += _softmax(own, rows.offsets, first, size)
        if first == 0:
            accumulate(gradient, rows.features, chosen, own.logits)
            continue
        own.gradient[:] = 0
        accumulate(own.gradient, rows.features, chosen, own.logits)
        for at in range(0, len(gradient), lanes):
            store(gradient, at, load(gradient, at) + load(own.gradient, at))
    return loss


@inner
def _sigmoid(own: Selection, offsets: Floats, first: int, size: int) -> float:
    """Returns a block's loss, and turns its logits into the loss's derivatives by them."""
    logits = own.logits
    losses = full(logits, 0)
    for at in range(0, size, BYTES // logits.itemsize):
        share, sign = load(own.shares, first + at), 1 - 2 * load(own.targets, first + at)
        margin = (load(logits, at) + offsets[0]) * sign
        wrong = maximum(margin, 0)
        small = exp(margin - 2 * wrong)
        losses += share * (wrong + log1p(small))
        store(logits, at, share * sign * maximum(small, below(0, margin)) / (1 + small))
    return total(losses)  # type: ignore[no-any-return]


@inner
def _softmax(own: Selection, offsets: Floats, first: int, size: int) -> float:
    """As `_sigmoid`, for more than two classes."""
    logits = own.logits
    losses = zero = full(logits, 0)
    for at in range(0, size, BYTES // logits.itemsize):
        share, target = load(own.shares, first + at), load(own.targets, first + at)
        top, right, mass = load(logits, at) + offsets[0], zero, zero
        for output in range(len(logits)):
            logit = load(logits, output * BLOCK + at) + offsets[output]
            top, right = maximum(top, logit), right + logit * equal(target, output)
        for output in range(len(logits)):
            odds = exp(load(logits, output * BLOCK + at) + offsets[output] - top)
            store(logits, output * BLOCK + at, odds)
            mass += odds
        losses += share * (top - right + log1p(mass - 1))
        factor = share / mass
        for output in range(len(logits)):
            slope = load(logits, output * BLOCK + at) * factor - share * equal(target, output)
            store(logits, output * BLOCK + at, slope)
    return total(losses)  # type: ignore[no-any-return]
