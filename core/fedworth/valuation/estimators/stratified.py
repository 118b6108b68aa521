"""The default estimator of every semivalue: each training informs every player.

Coalitions are drawn by size, without replacement, so sizes with few coalitions end up listed
whole. A cross-fitted surrogate takes most of the variance away and leaves the estimate unbiased.
"""

from collections.abc import Iterator

import numpy as np

from fedworth.valuation.arrays import Floats, Ints, groups
from fedworth.valuation.estimators.crossfit import FOLDS, Fit, cross_fit
from fedworth.valuation.estimators.moments import Moments, stratum_deviations
from fedworth.valuation.estimators.subsets import Urn, allocate
from fedworth.valuation.estimators.surrogate import Sample
from fedworth.valuation.estimators.trainings import Trainings
from fedworth.valuation.evidence import Evidence, require
from fedworth.valuation.methods.weights import Semivalue

MIN_PER_STRATUM = 2
"""One draw gives no variance, and nothing to fit on while it is held out."""


class StratifiedSampler:
    id = "stratified/1"

    def __init__(self, semivalue: Semivalue, seed: int) -> None:
        self._semivalue, self._seed = semivalue, seed
        self._most = semivalue.populations
        self._least = np.minimum(self._most, MIN_PER_STRATUM)
        # One player moves a model of s players by about 1 / s, so small sizes vary the most.
        self._shares = semivalue.reach / np.maximum(np.arange(len(self._most)), 1)
        self._counts = np.zeros_like(self._most)
        self._urns: dict[int, Urn] = {}
        self.least_trainings = int(self._least.sum())
        self.least_updates = self.least_trainings
        self.first_updates = max(128, 4 * semivalue.n)
        self.most_updates = sum(self._most.tolist())
        self.updates = 0

    def extend(self, trainings: Trainings, updates: int, budget: int) -> None:
        counts = allocate(min(updates, budget), self._shares, self._least, self._most)
        batch = [np.zeros((0, self._semivalue.n), bool)]
        for size in np.flatnonzero(counts > self._counts).tolist():
            if size not in self._urns:
                self._urns[size] = Urn(self._semivalue.n, size, self._seed)
            batch.append(self._urns[size].draw(counts[size] - self._counts[size]))
        trainings.score(np.concatenate(batch))
        self._counts, self.updates = counts, int(counts.sum())

    def draws(self, trainings: Trainings) -> dict[str, Ints]:
        return {"folds": deal_folds(trainings.coalitions.sum(1))}


def deal_folds(strata: Ints) -> Ints:
    """Deal each stratum's draws round the folds, like cards."""
    folds = np.empty_like(strata)
    folds[np.argsort(strata, kind="stable")] = np.arange(len(strata)) % FOLDS
    return folds


def exact_values(evidence: Evidence, semivalue: Semivalue) -> Floats:
    populations = semivalue.populations[evidence.coalitions.sum(1)]
    # Values ignore a constant in the utilities, and rounding does not.
    utilities = evidence.utilities - evidence.of_all()
    return semivalue.combine(evidence.coalitions, utilities / np.maximum(populations, 1))


def stratified_moments(evidence: Evidence, fit: Fit = cross_fit) -> Moments:
    semivalue = Semivalue.of(evidence.method, evidence.players.n)
    coalitions, utilities = evidence.coalitions, evidence.utilities - evidence.of_all()
    sample = Sample.of(coalitions, utilities, np.arange(semivalue.n))
    sizes, layer = sample.sizes, sample.layer
    counts, populations = np.bincount(layer), semivalue.populations[sizes]
    covers = np.array_equal(sizes, np.flatnonzero(semivalue.populations))
    enough = covers and (counts >= np.minimum(populations, MIN_PER_STRATUM)).all()
    require(enough, "does not cover the sizes that the method needs")
    listed = (counts == populations)[layer]
    folds = np.where(listed, FOLDS, evidence.drawn("folds", (len(layer),), FOLDS))

    # Each fold gives an unbiased estimate of a size's term: the surrogate's exact term, its known
    # misses on the other folds, and the fold's own misses standing for all coalitions left.
    surrogates, misses = fit(sample, folds)
    values = np.zeros(semivalue.n)
    amounts = np.where(listed, utilities / populations[layer], 0)
    for fold, surrogate in enumerate(surrogates):
        held = np.bincount(layer[folds == fold], minlength=len(sizes))
        require((held < counts).all(), "has a size whose coalitions share one fold")
        part = held / counts
        values += surrogate.values(
            sample, part * semivalue.level[sizes], part * semivalue.tilt[sizes]
        )
        for_rest = (1 - (counts - held) / populations) / counts
        weights = np.where(folds == fold, for_rest[layer], (part / populations)[layer])
        amounts += np.where(listed, 0, weights * misses[fold])
    values += semivalue.combine(coalitions, amounts)

    def deviations() -> Iterator[Floats]:
        for rows, population in zip(groups(layer), populations, strict=True):
            if len(rows) < population:
                pulls = semivalue.coefficients(coalitions[rows]) * misses[folds[rows], rows, None]
                yield stratum_deviations(pulls, population)

    return Moments(values, deviations)
