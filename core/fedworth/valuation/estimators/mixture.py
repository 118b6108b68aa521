"""The default class-wise estimator: each training informs the cells of every class.

A stratum is a class and a number of its cells; all other cells are in by the toss of a coin. One
model is scored on every class, so a draw made for one stratum serves the other classes too, with
the importance weight of the whole mixture. Draws are independent; repeats cost no training.
"""

from collections.abc import Iterator

import numpy as np

from fedworth.valuation.arrays import Bools, Floats, Ints, groups
from fedworth.valuation.estimators.classwise import within_class
from fedworth.valuation.estimators.crossfit import FOLDS, Fit, cross_fit
from fedworth.valuation.estimators.moments import Moments, stratum_deviations
from fedworth.valuation.estimators.stratified import MIN_PER_STRATUM, deal_folds
from fedworth.valuation.estimators.subsets import allocate
from fedworth.valuation.estimators.surrogate import Sample
from fedworth.valuation.estimators.trainings import Trainings
from fedworth.valuation.evidence import Evidence, require
from fedworth.valuation.methods.weights import COUNTLESS, log_choose
from fedworth.valuation.players import Players


def _strata(players: Players) -> list[tuple[Ints, int]]:
    """Each stratum's cells and size. There are as many strata as players."""
    return [(c, size) for c in players.by_class().values() for size in range(1, len(c) + 1)]


class MixtureSampler:
    id = "mixture/1"

    def __init__(self, players: Players, seed: int) -> None:
        self._n, self._strata = players.n, _strata(players)
        self._rngs = [np.random.default_rng([seed, stratum]) for stratum in range(players.n)]
        by_class = players.by_class().values()
        self._shares = np.concatenate([within_class(cells).reach[1:] for cells in by_class])
        self._counts = np.zeros(players.n, np.int64)
        self._drawn: list[tuple[Ints, Ints]] = []
        self.least_updates = MIN_PER_STRATUM * players.n
        self.least_trainings = self.least_updates + 1
        self.first_updates = max(128, 4 * players.n)
        self.most_updates = COUNTLESS
        self.updates = 0

    def extend(self, trainings: Trainings, updates: int, budget: int) -> None:
        # Normalisation needs the coalition of all. It is not a draw.
        trainings.score(np.ones((1, self._n), bool))
        # Repeats are free, so the number of draws needs a limit of its own.
        updates = min(updates, 4 * budget)
        least, most = np.full(self._n, MIN_PER_STRATUM), np.full(self._n, COUNTLESS)
        # The last hundredth of a budget is not worth the many small batches that would fill it.
        while self.updates < updates and len(trainings) < 0.99 * budget:
            total = min(updates, self.updates + budget - len(trainings))
            more = allocate(total, self._shares, least, most) - self._counts
            batch = [
                self._draw(stratum, more[stratum]) for stratum in np.flatnonzero(more).tolist()
            ]
            positions = trainings.score(np.concatenate(batch))
            self._drawn.append((positions, np.repeat(np.arange(self._n), more)))
            self._counts, self.updates = self._counts + more, total

    def draws(self, trainings: Trainings) -> dict[str, Ints]:
        positions, strata = np.hstack(self._drawn)
        order = np.argsort(strata, kind="stable")
        return {
            "positions": positions[order],
            "strata": strata[order],
            "folds": deal_folds(strata[order]),
        }

    def _draw(self, stratum: int, count: int) -> Bools:
        cells, size = self._strata[stratum]
        chances = self._rngs[stratum].random((count, self._n))
        coalitions = chances < 0.5
        coalitions[:, cells] = chances[:, cells].argsort(1).argsort(1) < size
        return coalitions


def mixture_moments(evidence: Evidence, fit: Fit = cross_fit) -> Moments:
    n = evidence.players.n
    positions = evidence.drawn("positions", (None,), len(evidence.coalitions))
    strata = evidence.drawn("strata", positions.shape, n)
    folds = evidence.drawn("folds", positions.shape, FOLDS)
    coalitions, scores = evidence.coalitions[positions], evidence.utilities[positions]
    counts = np.bincount(strata, minlength=n)
    require(counts.min() >= MIN_PER_STRATUM, "does not cover the sizes that the method needs")
    for rows, (cells, size) in zip(groups(strata), _strata(evidence.players), strict=True):
        require((coalitions[rows][:, cells].sum(1) == size).all(), "has a draw outside its stratum")
    weights = _importance(evidence.players, coalitions, counts)

    values, pulls = np.zeros(n), {}
    for y, cells in evidence.players.by_class().items():
        shapley, members = within_class(cells), coalitions[:, cells]
        utilities = evidence.method.class_utility(scores, y, members)
        rows = np.flatnonzero(members.any(1))
        sample = Sample.of(coalitions[rows], utilities[rows], cells)
        surrogates, misses = fit(sample, folds[rows])
        pulls[y] = np.zeros(len(positions))
        pulls[y][rows] = misses[folds[rows], np.arange(len(rows))] * weights[y][rows]
        for surrogate in surrogates:
            values[cells] += surrogate.values(sample, shapley.level[1:], shapley.tilt[1:]) / FOLDS
        values[cells] += shapley.combine(members, pulls[y])

    def deviations() -> Iterator[Floats]:
        classes = {
            y: (cells, within_class(cells)) for y, cells in evidence.players.by_class().items()
        }
        for rows in groups(strata):
            block = np.empty((len(rows), n))
            for y, (cells, shapley) in classes.items():
                block[:, cells] = (
                    shapley.coefficients(coalitions[rows][:, cells]) * pulls[y][rows, None]
                )
            yield stratum_deviations(block * len(rows))

    return Moments(values, deviations)


def _importance(players: Players, coalitions: Bools, counts: Ints) -> dict[int, Floats]:
    """For each class: a draw's chance in that class's stratum of its size, over the number of
    times that all strata together are expected to draw it."""
    chances, expected, first = {}, [], 0
    for y, cells in players.by_class().items():
        sizes = coalitions[:, cells].sum(1)
        # Logarithms, relative to tossing a coin for every cell.
        chances[y] = np.where(
            sizes > 0, len(cells) * np.log(2) - log_choose(len(cells), sizes), -np.inf
        )
        expected.append(chances[y] + np.log(counts[first + np.maximum(sizes, 1) - 1]))
        first += len(cells)
    total = np.logaddexp.reduce(expected)
    return {y: np.exp(chance - total) for y, chance in chances.items()}
