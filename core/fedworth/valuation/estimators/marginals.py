"""The papers' own estimators, which average marginals: a pair of utilities for each.

An update gives every player one more marginal. It is recorded as the positions of the coalitions
`before` and `after` the player joined, counted from 1; 0 is a coalition known to be worth nothing.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from fedworth.valuation.arrays import Bools, Floats, Ints, groups
from fedworth.valuation.estimators.moments import Moments, stratum_deviations
from fedworth.valuation.estimators.stratified import MIN_PER_STRATUM
from fedworth.valuation.estimators.subsets import Urn, allocate, of_sizes
from fedworth.valuation.estimators.trainings import Trainings
from fedworth.valuation.evidence import Evidence, require
from fedworth.valuation.methods.guarantee import Guarantee
from fedworth.valuation.methods.method import Method
from fedworth.valuation.methods.weights import COUNTLESS, choose, layer_weights
from fedworth.valuation.players import Players


class _MarginalSampler(ABC):
    def __init__(self, n: int, seed: int, cost: int, least_updates: int = MIN_PER_STRATUM) -> None:
        """`cost` is the most trainings that one update takes."""
        self._n, self._seed, self.cost = n, seed, cost
        self._drawn: list[dict[str, Ints]] = []
        self.least_updates = least_updates
        self.least_trainings = least_updates * cost + 1
        self.first_updates = 20
        self.most_updates = COUNTLESS
        self.updates = 0

    def extend(self, trainings: Trainings, updates: int, budget: int) -> None:
        trainings.score(np.ones((1, self._n), bool))
        # Updates can be free, if all their coalitions are known, so their number needs a limit.
        updates = min(updates, budget, self.most_updates)
        while (count := min(updates - self.updates, (budget - len(trainings)) // self.cost)) > 0:
            self._drawn.append(self._play(trainings, range(self.updates, self.updates + count)))
            self.updates += count

    def draws(self, trainings: Trainings) -> dict[str, Ints]:
        return {key: np.concatenate([part[key] for part in self._drawn]) for key in self._drawn[0]}

    def _rng(self, *place: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, *place])

    def _join(self, trainings: Trainings, others: Bools) -> dict[str, Ints]:
        """`others` is `[updates, players, players − 1]`: whom each player joins."""
        own = np.eye(self._n, dtype=bool)
        before = np.zeros((len(others), self._n, self._n), bool)
        before[:, ~own] = others.reshape(len(others), -1)
        positions = 1 + trainings.score(np.stack([before, before | own]).reshape(-1, self._n))
        return dict(zip(("before", "after"), positions.reshape(2, -1, 1, self._n), strict=True))

    @abstractmethod
    def _play(self, trainings: Trainings, updates: range) -> dict[str, Ints]:
        """`before` and `after`, each `[updates, repeats, players]`."""


class PairSampler(_MarginalSampler):
    """δ-Shapley's experiments: draw a layer by its weight, then a coalition for one player."""

    id = "pairs/1"

    def __init__(self, method: Method, n: int, seed: int) -> None:
        super().__init__(n, seed, cost=2 * n)
        self._weights = layer_weights(method, n)

    def _play(self, trainings: Trainings, updates: range) -> dict[str, Ints]:
        n = self._n
        rngs = map(self._rng, updates)
        others = [of_sizes(rng, n - 1, rng.choice(n, n, p=self._weights)) for rng in rngs]
        return self._join(trainings, np.stack(others))


class LayerSampler(_MarginalSampler):
    """δ-Shapley's Algorithm 1 on every layer, with sample sizes from a guarantee.

    It draws without replacement, under which Hoeffding's and Bernstein's bounds still hold.
    """

    id = "layers/1"

    def __init__(self, method: Method, n: int, seed: int) -> None:
        self._required = required_samples(method, n)
        self._least = np.minimum(self._required, MIN_PER_STRATUM)
        # A run may be cut short. So it starts with small sizes, whose marginals vary the most.
        self._shares = layer_weights(method, n) / np.maximum(np.arange(n), 1) ** 2
        self._counts = np.zeros(n, np.int64)
        self._urns = {k: Urn(n - 1, k, seed) for k in np.flatnonzero(self._required).tolist()}
        # All players take the same draw of n − 1 places, which gives n + 1 distinct coalitions.
        super().__init__(n, seed, cost=n + 1, least_updates=int(self._least.sum()))
        self.most_updates = min(sum(self._required.tolist()), COUNTLESS)

    def _play(self, trainings: Trainings, updates: range) -> dict[str, Ints]:
        counts = allocate(updates.stop, self._shares, self._least, self._required)
        more, self._counts = counts - self._counts, counts
        drawn = np.concatenate([urn.draw(more[k]) for k, urn in self._urns.items()])
        return self._join(trainings, drawn[:, None].repeat(self._n, axis=1))


def required_samples(method: Method, n: int) -> Ints:
    """For each size that a player may join: the theorem's m_k, or the whole layer if smaller."""
    assert method.guarantee is not None
    required = np.zeros(n, np.int64)
    for k in np.flatnonzero(layer_weights(method, n)).tolist():
        wanted = max(method.guarantee.samples(k, n), MIN_PER_STRATUM)
        required[k] = math.ceil(min(wanted, choose(n - 1, k)))
    return required


def required_orders(guarantee: Guarantee, required: Ints) -> int:
    """How many orders of training each utility must be the mean of."""
    layers = np.flatnonzero(required).tolist()
    most = max(guarantee.repeats(k, len(required), int(required[k])) for k in layers)
    return math.ceil(min(most, COUNTLESS))


class PermutationSampler(_MarginalSampler):
    """Monte Carlo over permutations (Castro et al.), truncated as by Ghorbani and Zou if asked.

    Class-wise, an update permutes each class's cells once, and walks that order on top of
    `draws` random subsets of the other cells.
    """

    id = "permutations/1"

    def __init__(self, method: Method, players: Players, seed: int) -> None:
        self._method = method
        self._teams = players.by_class() if method.by_class else {0: np.arange(players.n)}
        super().__init__(players.n, seed, cost=players.n * method.draws)

    def _play(self, trainings: Trainings, updates: range) -> dict[str, Ints]:
        repeats = self._method.draws
        before, after = np.zeros((2, len(updates) * repeats, self._n), np.int64)
        for y, team in self._teams.items():
            rngs = [self._rng(update, y) for update in updates]
            orders = np.stack([rng.permutation(team) for rng in rngs]).repeat(repeats, axis=0)
            starts = np.concatenate([rng.random((repeats, self._n)) < 0.5 for rng in rngs])
            starts[:, team] = False
            path = self._walk(trainings, y, starts, orders)
            np.put_along_axis(before, orders, path[:, :-1], axis=1)
            np.put_along_axis(after, orders, path[:, 1:], axis=1)
        shape = (len(updates), repeats, self._n)
        return {"before": before.reshape(shape), "after": after.reshape(shape)}

    def _walk(self, trainings: Trainings, y: int, starts: Bools, orders: Ints) -> Ints:
        """`[walks, steps + 1]`: the position of each coalition on the way, counted from 1."""
        walks, steps = orders.shape
        joins_at = np.where(starts, 0, steps + 1)
        np.put_along_axis(joins_at, orders, np.arange(1, steps + 1), axis=1)
        path = np.zeros((walks, steps + 1), np.int64)
        if not self._method.by_class:
            path[:, 0] = 1 + trainings.score(starts)
        if not self._method.truncation:
            prefixes = joins_at[:, None] <= np.arange(1, steps + 1)[:, None]
            path[:, 1:] = 1 + trainings.score(prefixes.reshape(-1, self._n)).reshape(walks, steps)
            return path

        def utility(positions: Ints) -> Floats:
            scores = trainings.utilities[positions]
            if not self._method.by_class:
                return scores
            return self._method.class_utility(scores, y, np.ones((len(scores), 1), bool))

        goals = utility(trainings.score(joins_at <= steps))
        going = np.arange(walks)
        for step in range(1, steps + 1):
            path[:, step] = path[:, step - 1]
            positions = trainings.score(joins_at[going] <= step)
            path[going, step] = 1 + positions
            gaps = np.abs(utility(positions) - goals[going])
            going = going[gaps > self._method.truncation * np.abs(goals[going])]
        return path


def marginal_moments(evidence: Evidence) -> Moments:
    """For pairs and permutations, whose updates are independent estimates of the values."""
    updates = marginals_of(evidence)
    require(len(updates) >= MIN_PER_STRATUM, "has too few updates")
    return Moments(updates.mean(0), lambda: iter([stratum_deviations(updates)]))


def layer_moments(evidence: Evidence) -> Moments:
    n = evidence.players.n
    updates, layers = marginals_of(evidence), layers_of(evidence)
    weights = layer_weights(evidence.method, n)
    least = [min(choose(n - 1, k), MIN_PER_STRATUM) * (weights[k] > 0) for k in range(n)]
    covers = (np.bincount(layers, minlength=n) >= least).all()
    require(covers, "does not cover the sizes that the method needs")
    by_layer = {int(layers[rows[0]]): updates[rows] for rows in groups(layers)}

    def deviations() -> Iterator[Floats]:
        for k, drawn in by_layer.items():
            if len(drawn) < choose(n - 1, k):
                yield weights[k] * stratum_deviations(drawn, choose(n - 1, k))

    return Moments(np.sum([weights[k] * d.mean(0) for k, d in by_layer.items()], 0), deviations)


def layers_of(evidence: Evidence) -> Ints:
    """The size that the players joined in each update of Algorithm 1."""
    return np.asarray(evidence.coalitions.sum(1)[evidence.draws["before"][:, 0, 0] - 1])


def marginals_of(evidence: Evidence) -> Floats:
    """`[updates, players]`"""
    method, n, limit = evidence.method, evidence.players.n, len(evidence.coalitions) + 1
    before = evidence.drawn("before", (None, method.draws, n), limit)
    after = evidence.drawn("after", before.shape, limit)
    packed = np.packbits(np.pad(evidence.coalitions, ((1, 0), (0, 0))), axis=1)
    own = np.packbits(np.eye(n, dtype=bool), axis=1)
    for old, new in zip(before, after, strict=True):
        joined = ((packed[old] ^ packed[new] == own) & (packed[old] & own == 0)).all(-1)
        excused = ((old == 0) & method.by_class) | ((old == new) & bool(method.truncation))
        require((joined | excused).all(), "has a marginal that is not its player's")

    if not method.by_class:
        require(before.all(), "has a marginal without its first utility")
        return np.asarray((evidence.utilities[after - 1] - evidence.utilities[before - 1]).mean(1))
    marginals = np.empty((len(before), n))
    for y, cells in evidence.players.by_class().items():
        utilities = method.class_utility(evidence.utilities, y, evidence.coalitions[:, cells])
        utilities = np.pad(utilities, (1, 0))
        marginals[:, cells] = (utilities[after[..., cells]] - utilities[before[..., cells]]).mean(1)
    return marginals
