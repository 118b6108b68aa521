"""Removal curves: the score of the model of the players who are left."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fedworth.valuation.arrays import Bools, Floats, Ints

RANDOM_ORDERS = 3
"""A run's random curve is the mean of this many."""
SPARSE_POINTS = 17


def ranking(values: Floats, shuffle: Ints) -> Ints:
    """The players from best to worst. Ties follow `shuffle`, and so not the order of a file."""
    return shuffle[np.argsort(-values[shuffle], kind="stable")]


def sparse_counts(players: int) -> Ints:
    """A few numbers of players to remove, closest at the start, which weighs most in a WAD."""
    if players < SPARSE_POINTS:
        return np.arange(players + 1)
    steps = np.arange(SPARSE_POINTS - 1)
    skipped = np.round((players - len(steps)) * (steps / steps[-1]) ** 2).astype(np.int64)
    # A curve jumps from the last player to the untrained model, so both get a point.
    return np.append(steps + skipped, players)


def removal_curves(game: Callable[[Bools], Floats], orders: Ints, removed: Ints) -> Floats:
    """`[orders, removed]`: the utility once the first so many of each order have left.

    All the coalitions go to the game as one batch, and none of them twice.
    """
    players = orders.shape[1]
    packed = np.concatenate(
        [np.packbits(order.argsort() >= removed[:, None], axis=1) for order in orders]
    )
    distinct, places = np.unique(packed, axis=0, return_inverse=True)
    coalitions: NDArray[np.bool_] = np.unpackbits(distinct, axis=1, count=players).view(bool)
    return game(coalitions)[places].reshape(len(orders), len(removed))


def three_ways(
    game: Callable[[Bools], Floats], values: Floats, shuffles: Ints, removed: Ints
) -> tuple[Floats, Floats, Floats]:
    """For `[methods, players]` values: the curves of best first and of worst first, each
    `[methods, removed]`, and the mean curve of all shuffles but the first, which breaks ties."""
    best = np.stack([ranking(each, shuffles[0]) for each in values])
    curves = removal_curves(game, np.concatenate([best, best[:, ::-1], shuffles[1:]]), removed)
    best_first, worst_first, at_random = np.split(curves, [len(best), 2 * len(best)])
    return best_first, worst_first, at_random.mean(0)
