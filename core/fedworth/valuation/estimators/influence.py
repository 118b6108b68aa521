"""The estimator `influence`: one training gives every player a marginal, by a Newton step.

A member's step is a marginal of the coalition's own layer, and an outsider's of the next. A layer
is given one of its two sizes, with the chances that make these offsets cancel. An update takes two
coalitions from opposite ends of one random order and of the layers, so that their errors oppose.

A few players are retrained in a few updates. Their mean misses, carried over to all players in
proportion to their steps' lengths times their marginals, are part of the error bars.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fedworth.errors import TrainingError
from fedworth.valuation.arrays import Bools, Floats, Ints, magnitude
from fedworth.valuation.estimators.moments import Moments
from fedworth.valuation.estimators.steps import Changes, StepRecord, Steps, Trained
from fedworth.valuation.estimators.trainings import Trainings
from fedworth.valuation.evidence import Evidence
from fedworth.valuation.methods.method import Method
from fedworth.valuation.methods.weights import COUNTLESS, layer_weights
from fedworth.valuation.players import Players

GROUPS = 16
LEAST_UPDATES = 4
LEAST_REAL_UPDATES = 2
CHECKED = 16
"""Players. They are retrained in the second and third update, and then once in `GROUPS`."""
RESAMPLED_UPDATES = 4
"""Enough under a smooth score."""
MAX_LEVERAGE = 0.25
"""A layer whose players have more is too small for a step."""
NEGLIGIBLE_MASS = 1e-3
STEP_COST = 30
"""About what a coalition's steps cost, in retrainings."""
_MEMBERSHIPS_AT_ONCE = 2**24
_GOLDEN = (math.sqrt(5) - 1) / 2
STEPPED, REAL = range(2)


@dataclass(frozen=True, eq=False)
class Layers:
    """Those of one stratum, among players who share a game: all, or class-wise one class's."""

    y: int
    team: Ints
    weights: Floats
    """`[team]`: 0 outside the stratum."""
    sizes: Floats
    """`[team]`: how large each layer's marginals are expected to be."""

    @cached_property
    def cumulative(self) -> Floats:
        return np.cumsum(self.weights * self.sizes)

    @property
    def mass(self) -> float:
        return float(self.cumulative[-1])

    def at(self, quantile: float) -> tuple[int, float]:
        """A layer, and the weight that makes its marginals unbiased."""
        index = int(np.searchsorted(self.cumulative, max(quantile, 1e-12) * self.mass))
        return index + 1, self.mass / float(self.sizes[index])


class Design:
    """Which layers are stepped and which trained for real, and what so many updates cost."""

    def __init__(self, method: Method, players: Players, steps: Steps, budget: float) -> None:
        teams = players.by_class() if method.by_class else {0: np.arange(players.n)}
        leverage = steps.leverage(np.arange(max(map(len, teams.values())))).clip(1e-300)
        self.small = 0 if steps.exact else int(np.count_nonzero(leverage > MAX_LEVERAGE))
        """The layers up to this one are too small for a step."""
        whole = []
        for y, team in teams.items():
            n = len(team)
            weights = np.full(n, 1 / n) if method.by_class else layer_weights(method, n)
            whole.append(Layers(y, team, weights, leverage[:n].clip(max=1)))
        stepped, real = (
            [part for layers in whole if (part := self._part(layers, is_small)).mass]
            for is_small in (False, True)
        )
        masses = [sum(layers.mass for layers in each) for each in (stepped, real)]
        self.small_share = masses[REAL] / sum(masses)
        """Of the values' expected size, the part from those layers."""
        self.strata, self._real_cost, self._ratio = [whole], 0, 0.0
        cost = 2 * sum(1 + len(layers.team) for layers in real)
        self.lacking = 0
        """The budget that training them for real takes, if they are stepped instead."""
        if self.small_share > NEGLIGIBLE_MASS:
            needed = self.trainings(LEAST_UPDATES) + LEAST_REAL_UPDATES * cost
            if needed > budget or not stepped:
                self.lacking = needed
            else:
                self.strata, self._real_cost = [stepped, real], cost
                # Neyman's allocation. Its cap leaves the least run at its least.
                ratio = masses[REAL] / masses[STEPPED] * math.sqrt(2 * STEP_COST / cost)
                self._ratio = min(ratio, LEAST_REAL_UPDATES / LEAST_UPDATES)
        self.seconds = 2 * steps.seconds * len(self.strata[STEPPED]) ** 0.5
        """Of an update. Each class trains coalitions of its own, but scores only its own rows."""

    def _part(self, layers: Layers, is_small: bool) -> Layers:
        kept = (np.arange(len(layers.team)) < self.small) == is_small
        return replace(layers, weights=layers.weights * kept)

    def real_updates(self, updates: int) -> int:
        return max(LEAST_REAL_UPDATES, int(updates * self._ratio)) if self._real_cost else 0

    def trainings(self, updates: int) -> int:
        """At most, with the coalition of all."""
        checks = 2 + (updates - 1) // GROUPS
        stepped = 2 * (updates * len(self.strata[STEPPED]) + checks * CHECKED)
        return 1 + stepped + self.real_updates(updates) * self._real_cost

    def updates_within(self, budget: int) -> int:
        low, high = 0, budget
        while low < high:
            middle = (low + high + 1) // 2
            low, high = (middle, high) if self.trainings(middle) <= budget else (low, middle - 1)
        return low


@dataclass(frozen=True, eq=False)
class _Draw:
    update: int
    layers: Layers
    coalition: Bools
    weight: float


class InfluenceSampler:
    id = "influence/1"
    least_updates = first_updates = LEAST_UPDATES
    most_updates = COUNTLESS

    def __init__(
        self,
        method: Method,
        players: Players,
        seed: int,
        steps: Steps,
        design: Design,
        earlier: StepRecord | None = None,
        on_batch: Callable[[StepRecord], object] | None = None,
    ) -> None:
        """It goes on from `earlier`, a record of the same game, method and seed."""
        self._method, self._n, self._seed = method, players.n, seed
        self._steps, self._design, self._on_batch = steps, design, on_batch
        self.least_trainings = design.trainings(LEAST_UPDATES)
        strata = len(design.strata)
        self._record = StepRecord(
            np.zeros((strata, GROUPS, self._n), np.float32),
            np.zeros((strata, GROUPS), np.int64),
            np.zeros((strata, steps.resamples, self._n), np.float32),
            np.zeros(strata, np.int64),
            np.zeros(self._n, np.float32),
            np.zeros(CHECKED, np.int64),
            np.zeros(CHECKED),
            np.zeros((0, CHECKED)),
            np.zeros(1, np.int64),
        )
        if earlier and earlier.resampled.shape == self._record.resampled.shape:
            empty = 0, GROUPS - earlier.counts.shape[1]
            self._record = replace(
                _copy(earlier),
                sums=np.pad(earlier.sums, ((0, 0), empty, (0, 0))),
                counts=np.pad(earlier.counts, ((0, 0), empty)),
            )

    @property
    def updates(self) -> int:
        return int(self._record.counts[STEPPED].sum())

    def extend(self, trainings: Trainings, updates: int, budget: int) -> None:
        trainings.score(np.ones((1, self._n), bool))
        design = self._design
        updates = min(updates, design.updates_within(budget))
        most = max(_MEMBERSHIPS_AT_ONCE // (2 * self._n * len(design.strata[STEPPED])), 1)
        while self.updates < updates:
            goal = min(updates, self.updates + min(most, max(self.updates // 4, 2 * GROUPS)))
            self._play(STEPPED, goal)
            if len(design.strata) > REAL:
                self._play(REAL, design.real_updates(goal))
            if self._on_batch and goal >= LEAST_UPDATES:
                self._on_batch(self.record())

    def draws(self, trainings: Trainings) -> dict[str, Ints]:
        return {}

    def record(self) -> StepRecord:
        """A copy, without the groups that are still empty."""
        record, groups = self._record, min(self.updates, GROUPS)
        return _copy(
            replace(record, sums=record.sums[:, :groups], counts=record.counts[:, :groups])
        )

    def _play(self, stratum: int, goal: int) -> None:
        updates = range(self._record.counts[stratum].sum(), goal)
        draws = [draw for update in updates for draw in self._draws(stratum, update)]
        if not draws:
            return
        models = self._steps.trained(np.stack([draw.coalition for draw in draws]))
        each = len(draws) // len(updates)
        for number, update in enumerate(updates):
            own = draws[number * each : (number + 1) * each]
            self._update(stratum, update, zip(own, models, strict=False))

    def _draws(self, stratum: int, update: int) -> Iterator[_Draw]:
        turn, group = divmod(update, GROUPS)
        for layers in self._design.strata[stratum]:
            # Updates spread evenly over the layers, as do each group's. The groups then differ by
            # more than chance, so a few of them cannot agree by luck and end the run.
            start = np.random.default_rng([self._seed, stratum, layers.y, 0]).random()
            quantile = (start + int(f"{group:04b}"[::-1], 2) / GROUPS + turn * _GOLDEN) % 1 / 2
            rng = np.random.default_rng([self._seed, stratum, layers.y, 1, update])
            order, n = rng.permutation(layers.team), len(layers.team)
            others = rng.random(self._n) < 0.5 if n < self._n else np.zeros(self._n, bool)
            for end in (1, -1):
                k, weight = layers.at(quantile if end == 1 else 1 - quantile)
                size = k - (rng.random() * (n - 1) >= k - 1)
                coalition = others ^ (end == 1)
                coalition[layers.team] = False
                coalition[order[::end][:size]] = True
                yield _Draw(update, layers, coalition, weight / 2)

    def _update(self, stratum: int, update: int, draws: Iterator[tuple[_Draw, Trained]]) -> None:
        record, real = self._record, stratum == REAL
        resample = real or not self._steps.smooth or update < RESAMPLED_UPDATES
        check = not real and (update in (1, 2) or (update > 0 and update % GROUPS == 0))
        misses = np.zeros(CHECKED)
        for draw, model in draws:
            team = draw.layers.team
            place = slice(None) if len(team) == self._n else team
            found = (model.retrain if real else model.step)(team, resample)
            marginals = self._marginals(draw, team, found)
            plain = marginals[0]
            record.sums[stratum, update % GROUPS, place] += plain
            # A long step may be far off even where its effects on the score happen to cancel.
            usual = found.reach * (np.abs(plain).sum() / (found.reach.sum() or 1))
            record.doubts[place] += (np.abs(plain) + usual) * found.reach
            if resample:
                marginals[1:] -= plain
                record.resampled[stratum][:, place] += marginals[1:]
            record.trainings[0] += 1 + real * len(team)
            if check and (own := np.isin(record.checked, team)).any():
                players, repeats = np.unique(record.checked[own], return_inverse=True)
                true = self._marginals(draw, players, model.retrain(players, False))[0]
                misses[own] += (plain[np.searchsorted(team, players)] - true)[repeats]
                record.trainings[0] += len(players)
        record.counts[stratum, update % GROUPS] += 1
        record.resampled_counts[stratum] += resample
        if check:
            self._record = replace(record, misses=np.vstack([record.misses, misses]))
        if not real and update == 0:
            self._choose_checked()

    def _choose_checked(self) -> None:
        """Mostly where a miss is expected, since a few players can hold nearly all of it."""
        record, stepped = self._record, np.zeros(self._n)
        for layers in self._design.strata[STEPPED]:
            stepped[layers.team] = 1
        expected = _expected_misses(record) ** 2 * stepped
        chances = (stepped / stepped.sum() + 3 * expected / expected.sum()) / 4
        record.checked[:] = np.random.default_rng([self._seed, 2]).choice(
            self._n, CHECKED, p=chances
        )
        record.chances[:] = chances[record.checked]

    def _marginals(self, draw: _Draw, players: Ints, found: Changes) -> Floats:
        """`[weighings, players]`, times the draw's weight."""
        inside, changes = draw.coalition[players], found.changes
        if self._method.by_class:
            cells, y = int(draw.coalition[draw.layers.team].sum()), draw.layers.y
            after = (found.before + changes).clip(0), y, (cells - inside + ~inside)[:, None] > 0
            before = found.before, y, np.array([[cells > 0]])
            changes = self._method.class_utility(*after) - self._method.class_utility(*before)
        if not np.isfinite(changes[0]).all():
            raise TrainingError(
                "A Newton step gave a score that is not finite. Standardise the data, strengthen "
                "the penalty, or choose the estimator `stratified`."
            )
        changes *= np.where(inside, -draw.weight, draw.weight).astype(changes.dtype)
        return changes


def _copy(record: StepRecord) -> StepRecord:
    return StepRecord(**{name: array.copy() for name, array in record.arrays().items()})


def _expected_misses(record: StepRecord) -> Floats:
    """`[players]`, up to a factor. None is 0, for no player's step is beyond doubt."""
    doubts = np.abs(record.doubts.astype(np.float64))
    doubts /= magnitude(doubts)
    return np.asarray(doubts + (doubts.mean() / 4 or 1))


def step_misses(record: StepRecord) -> Floats:
    """`[players]`: about how far the steps leave each value from that of real retrainings."""
    expected, measured = _expected_misses(record), record.misses.mean(0)
    squares = np.stack([measured, expected[record.checked]]) ** 2 @ (1 / record.chances)
    return np.asarray(expected * math.sqrt(squares[0] / squares[1]))


def influence_moments(evidence: Evidence) -> Moments:
    record = evidence.steps
    assert record is not None
    means = record.sums.sum(1, np.float64) / record.counts.sum(1, keepdims=True)

    def deviations() -> Iterator[Floats]:
        for sums, counts, mean in zip(record.sums, record.counts, means, strict=True):
            groups = np.flatnonzero(counts)
            factor = math.sqrt(len(groups) / (len(groups) - 1)) / counts.sum()
            for group in groups:
                yield (sums[group] - counts[group] * mean)[None] * factor
        # As many draws as were checked, with signs that keep players' misses from adding up.
        misses, numbers = step_misses(record) / math.sqrt(CHECKED), np.arange(evidence.players.n)
        bits = max((evidence.players.n - 1).bit_length() - 2, 1)
        for draw in range(CHECKED):
            yield np.where(numbers >> draw % bits & 1, misses, -misses)[None]

    return Moments(means.sum(0), deviations)


def resampled_values(record: StepRecord) -> Floats:
    """`[resamples, players]`: how far each resample of the validation set moves the values."""
    moved = np.einsum("srp,s->rp", record.resampled, 1 / record.resampled_counts)
    moved -= moved.mean(0)
    return np.asarray(moved)
