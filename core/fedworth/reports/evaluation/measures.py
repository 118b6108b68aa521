"""The figures that sum up an evaluation. One that is undefined is NaN.

A server loads this package for its reports, so the slow libraries are imported where they are used.
"""

import numpy as np

from fedworth.valuation.arrays import Bools, Floats, Ints

RESAMPLES = 2000
FALSE_RATES = np.linspace(0, 1, 101)


def weighted_drop(curves: Floats, removed: Ints) -> Floats:
    """`[runs]`: the sum over j of (the score of all − the score without the first j) / j.

    `curves` is `[runs, removed]`. Between those counts a curve is taken to be straight.
    """
    counts = np.arange(1, removed[-1] + 1)
    return np.array(
        [(each[0] - np.interp(counts, removed, each)) @ (1 / counts) for each in curves]
    )


def variation(figures: Floats) -> float:
    """The coefficient of variation: the runs' sample deviation over the size of their mean."""
    if len(figures) < 2 or figures.mean() == 0:
        return np.nan
    return float(figures.std(ddof=1) / abs(figures.mean()))


def band(curves: Floats) -> Floats:
    """`[2, points]`: the 95% percentile bootstrap interval of the mean of `[runs, points]`."""
    runs = len(curves)
    # A fixed seed, so that the plot and the JSON of one evaluation show the same band.
    counts = np.random.default_rng(0).multinomial(runs, np.full(runs, 1 / runs), RESAMPLES)
    return np.asarray(np.quantile(counts @ curves / runs, [0.025, 0.975], axis=0))


def detection_auc(values: Floats, flipped: Bools) -> Floats:
    """`[runs]`: the chance that a mislabelled player is valued below a sound one."""
    from sklearn.metrics import roc_auc_score

    return np.array([roc_auc_score(wrong, -v) for v, wrong in zip(values, flipped, strict=True)])


def detection_roc(values: Floats, flipped: Bools) -> Floats:
    """`[runs, FALSE_RATES]`: the share of mislabelled players found, from the lowest value up."""
    from sklearn.metrics import roc_curve

    curves = (roc_curve(wrong, -v) for v, wrong in zip(values, flipped, strict=True))
    # Where a curve rises at one of the rates, its top counts, whichever way the rate was rounded.
    return np.array([np.interp(FALSE_RATES + 1e-12, false, true) for false, true, _ in curves])


def rank_correlations(values: Floats) -> Floats:
    """`[n, n]`: Spearman's ρ between the rows of `[n, players]`. Equal values have no ranking."""
    from scipy.stats import rankdata

    ranks = rankdata(values, axis=1)
    ranks = ranks - ranks.mean(1, keepdims=True)
    squares = np.square(ranks).sum(1)
    with np.errstate(invalid="ignore"):
        return np.asarray(ranks @ ranks.T / np.sqrt(np.outer(squares, squares)))


def agreement(values: Floats) -> float:
    """The mean of Spearman's ρ over all pairs of `[runs, players]`."""
    pairs = rank_correlations(values)[np.triu_indices(len(values), 1)]
    return float(pairs.mean()) if len(pairs) else np.nan
