"""Fitting a surrogate for each fold on the other folds, all folds at once.

The fit is a fixed number of passes over the coalitions, so its cost is linear in both coalitions
and players. It draws nothing and takes no branch on the utilities, so an audit gets the same
result to rounding. Arrays have the fold first: coefficients are `[folds, gates, players]`, and
gates, which multiply them, are `[folds, gates, coalitions]`.
"""

from collections.abc import Callable

import numpy as np

from fedworth.valuation.arrays import Floats, Ints, groups, magnitude
from fedworth.valuation.estimators.surrogate import TINY, Sample, Surrogate

FOLDS = 5
MAX_COALITIONS = 2**14
"""A fit uses at most this many, or four per player if that is more."""

_TERMS = 3

Fit = Callable[[Sample, Ints], tuple[list[Surrogate], Floats]]


def cross_fit(sample: Sample, folds: Ints) -> tuple[list[Surrogate], Floats]:
    """A surrogate per fold, and its misses on all coalitions, `[folds, coalitions]`.

    Coalitions in the fold numbered `FOLDS` are never held out.
    """
    count, n = sample.coalitions.shape
    part = max(MAX_COALITIONS, 4 * n) / count
    layers = groups(sample.layer)
    used = np.concatenate([rows[: max(int(part * len(rows)), FOLDS)] for rows in layers])
    predicted = np.empty((FOLDS, count))
    surrogates, predicted[:, used] = _fit(sample, used, folds[used])
    rest = np.setdiff1d(np.arange(count), used, assume_unique=True)
    for start in range(0, len(rest), step := 2**16 // n):
        rows = rest[start : start + step]
        x = sample.standardised(rows)
        predicted[:, rows] = [surrogate.predict(x, sample.layer[rows]) for surrogate in surrogates]
    return surrogates, sample.utilities - predicted


def layer_means(sample: Sample, folds: Ints) -> tuple[list[Surrogate], Floats]:
    """In place of `cross_fit`: each size's mean. It is linear in the utilities, and quick."""
    n, sizes = sample.coalitions.shape[1], len(sample.sizes)
    means = np.bincount(sample.layer, sample.utilities) / np.bincount(sample.layer)
    flat = Surrogate(means, np.zeros(sizes), np.zeros((sizes, 0)), *np.zeros((2, n, 0)))
    return [flat] * FOLDS, np.tile(sample.utilities - means[sample.layer], (FOLDS, 1))


def _fit(sample: Sample, rows: Ints, folds: Ints) -> tuple[list[Surrogate], Floats]:
    """The surrogates, and their predictions for `rows`."""
    fit = _Regression(sample, rows, folds)
    count, n = fit.x.shape
    logs = np.log(sample.sizes + 0.5)
    logs = (logs - logs[fit.layer].mean()) / max(logs[fit.layer].std(), 0.01)
    trend = np.tanh(logs / 2)[:, None] ** np.arange(_TERMS)
    trend[:, 1:] -= trend[fit.layer, 1:].mean(0)

    rank = min(n // 2, 2 * count // (5 * n), 6 if n <= 32 else 4)
    gates = np.empty((FOLDS, _TERMS + rank, count))
    gates[:, :_TERMS] = trend[fit.layer].T
    coefficients = np.zeros((FOLDS, _TERMS + rank, n))
    penalties = np.tile(n * np.array([0.05, 0.5, 0.5, *[2.0 * rank] * rank]), (FOLDS, 1))
    linear, curved = np.s_[:, :_TERMS], np.s_[:, _TERMS:]
    for passes in (3, 2):
        fit.improve(gates[linear], coefficients[linear], penalties[linear], passes)

    directions = np.zeros((FOLDS, 0, n))
    for step in range(3 if rank else 0):
        if step:
            directions, coefficients[curved] = _realign(directions, coefficients[curved])
        else:
            directions = fit.curved_directions(coefficients[:, 0], rank)
        gates[curved] = fit.project(directions)
        if step:
            fit.restart(gates, coefficients)
        fit.improve(gates, coefficients, penalties, 3 if step == 0 else 2)

    offsets = fit.mean - fit.scale * fit.layer_means(fit.predicted)
    surrogates = [
        Surrogate(offsets[fold], fit.scale[fold], trend, directions[fold].T, coefficients[fold].T)
        for fold in range(FOLDS)
    ]
    return surrogates, fit.spread(offsets) + fit.spread(fit.scale) * fit.predicted


class _Regression:
    """Ridge regression of utilities, standardised within each size, on `gates ⊗ x`."""

    def __init__(self, sample: Sample, rows: Ints, folds: Ints) -> None:
        """`rows` are sorted by size, and hold every size."""
        self.x, self.layer = sample.standardised(rows), sample.layer[rows]
        self._lengths = np.bincount(self.layer)
        self._starts = np.cumsum(self._lengths) - self._lengths
        self._fitted_on = (folds != np.arange(FOLDS)[:, None]).astype(float)
        self._counts = np.add.reduceat(self._fitted_on, self._starts, axis=1)
        self.mean = self.layer_means(sample.utilities[rows])
        unit = magnitude(sample.utilities[rows])
        centred = self._centred(sample.utilities[rows] / unit)

        # A size with few coalitions borrows its spread from the sizes next to it.
        squares = self.layer_means(centred**2) * self._counts
        freedom = np.maximum(self._counts - 1, 0)
        logs = np.log(sample.sizes + 0.5)
        near = np.exp(-0.5 * (np.subtract.outer(logs, logs) / 0.15) ** 2) + 1e-6
        borrowed = squares @ near / (freedom @ near + TINY)
        scale = np.sqrt((squares + 10 * borrowed) / (freedom + 10)) + TINY
        self.scale = scale * unit
        self._freedom = freedom.sum(1, keepdims=True)
        self._y = centred / self.spread(scale)
        self.predicted = np.zeros_like(self._y)

    def layer_means(self, numbers: Floats) -> Floats:
        """`[folds, sizes]`, over the coalitions that each fold's surrogate is fitted on."""
        sums = np.add.reduceat(numbers * self._fitted_on, self._starts, axis=1)
        return np.asarray(sums / np.maximum(self._counts, 1))

    def spread(self, by_layer: Floats) -> Floats:
        return np.repeat(by_layer, self._lengths, axis=1)

    def project(self, vectors: Floats) -> Floats:
        """`[folds, k, players]` to `[folds, k, coalitions]`."""
        return (vectors.reshape(-1, self.x.shape[1]) @ self.x.T).reshape(FOLDS, -1, len(self.x))

    def restart(self, gates: Floats, coefficients: Floats) -> None:
        """Call when the gates have changed."""
        self.predicted = self._predict(gates, coefficients)

    def improve(self, gates: Floats, coefficients: Floats, penalties: Floats, passes: int) -> None:
        """Conjugate gradients, then each gate's penalty by MacKay's rule, both in place."""
        energy = np.einsum("fgc,fgc,fc->fg", gates, gates, self._fitted_on)
        miss = self._y - self._centred(self.predicted)
        direction, previous = np.zeros_like(coefficients), np.ones(FOLDS)
        for _ in range(passes):
            pull = self._collect(gates * miss[:, None]) - penalties[..., None] * coefficients
            scaled = pull / (energy + penalties)[..., None]
            size = (pull * scaled).sum((1, 2))
            direction, previous = scaled + (size / previous)[:, None, None] * direction, size + TINY
            change = self._predict(gates, direction)
            centred = self._centred(change)
            bend = np.vecdot(centred, centred) + np.vecdot(
                penalties, np.vecdot(direction, direction)
            )
            length = (size / (bend + TINY))[:, None]
            coefficients += length[..., None] * direction
            self.predicted += length * change
            miss -= length * centred

        fitted = self.x.shape[1] * energy / (energy + penalties)
        fitted *= np.minimum(1, 0.8 * self._freedom / (fitted.sum(1, keepdims=True) + TINY))
        left = np.maximum(self._freedom - fitted.sum(1, keepdims=True), 1)
        noise = np.vecdot(miss, miss)[:, None] / left
        strength = np.vecdot(coefficients, coefficients)
        penalties[:] = np.clip((noise * fitted + 1e-12) / (strength + 1e-12), 1e-3, 1e9)

    def curved_directions(self, slopes: Floats, rank: int) -> Floats:
        """Where the misses bend most, by subspace iteration from a fixed start."""
        miss = (self._y - self._centred(self.predicted)) / len(self.x)
        directions = np.tile(_fixed_basis(rank, slopes.shape[1]), (FOLDS, 1, 1))
        directions[:, 0] = slopes
        for _ in range(2):
            directions = _orthonormal(self._collect(self.project(directions) * miss[:, None]))
        return directions

    def _collect(self, amounts: Floats) -> Floats:
        """`[folds, k, coalitions]` to `[folds, k, players]`."""
        return (amounts.reshape(-1, len(self.x)) @ self.x).reshape(FOLDS, -1, self.x.shape[1])

    def _predict(self, gates: Floats, coefficients: Floats) -> Floats:
        return np.asarray(np.einsum("fgc,fgc->fc", self.project(coefficients), gates))

    def _centred(self, numbers: Floats) -> Floats:
        """Zero where a coalition is held out."""
        return np.asarray((numbers - self.spread(self.layer_means(numbers))) * self._fitted_on)


def _realign(u: Floats, v: Floats) -> tuple[Floats, Floats]:
    """Turn `u` toward the main axes of the fitted quadratic form, and restate `v` for it."""

    def form(vectors: Floats) -> Floats:
        return (vectors @ v.mT @ u + vectors @ u.mT @ v) / 2

    axes = _orthonormal(form(u))
    image = form(axes)
    return axes, 2 * image - image @ axes.mT @ axes


def _orthonormal(vectors: Floats) -> Floats:
    # The nudge decides what rounding would otherwise decide, where the vectors are dependent.
    return np.linalg.qr((vectors + 1e-6 * _fixed_basis(*vectors.shape[1:])).mT).Q.mT


def _fixed_basis(rank: int, n: int) -> Floats:
    angles = np.pi * np.outer(np.arange(1, rank + 1), np.arange(n) + 0.5) / n
    return np.asarray(np.cos(angles) / np.sqrt(n / 2))
