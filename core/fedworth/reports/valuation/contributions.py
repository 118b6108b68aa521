"""Where each owner's value comes from, as far as the trainings at hand tell.

Owners are numbered as the values are. An owner of several players gets the sum of theirs.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fedworth.valuation import Evidence, recompute
from fedworth.valuation.arrays import Bools, Floats, Ints
from fedworth.valuation.estimators.marginals import marginals_of
from fedworth.valuation.methods.weights import choose

_OF_MARGINALS = ("pairs/1", "permutations/1", "layers/1")

_Mean = tuple[Floats, Floats]
"""For each owner a mean, and the variance of that mean."""


@dataclass(frozen=True, eq=False)
class BySize:
    """What an owner adds, on average, when its joining brings a coalition to each size."""

    sizes: Ints
    """Ascending. In players, with the one that joins: at 1 it is alone."""
    means: Floats
    """`[owners, sizes]`; NaN where too few of the sampled coalitions bear on an owner."""
    stderr: Floats
    """`[owners, sizes]`; 0 where every coalition of that size and the one before was trained."""


@dataclass(frozen=True, eq=False)
class ByClass:
    classes: Ints
    """The classes that any owner holds, numbered as in the schema."""
    values: Floats
    """`[owners, classes]`; NaN where an owner has no row of a class. A row sums to its value."""


def by_size(evidence: Evidence) -> BySize | None:
    """The layer means, or None if the trainings tell none. Class-wise trainings never do."""
    if evidence.players.classes is not None:
        return None
    layers = dict(_from_marginals(evidence)) | dict(_from_coalitions(evidence))
    sizes = [size for size in sorted(layers) if not np.isnan(layers[size][0]).all()]
    if not sizes:
        return None
    means, variances = np.stack([layers[size] for size in sizes], axis=-1)
    return BySize(np.array(sizes), means, np.where(np.isnan(means), np.nan, np.sqrt(variances)))


def by_class(evidence: Evidence) -> ByClass | None:
    """The value of each owner's rows of each class. Only a class-wise valuation tells it."""
    players = evidence.players
    if players.classes is None:
        return None
    owners = np.arange(players.n) if players.owners is None else players.owners
    classes, columns = np.unique(players.classes, return_inverse=True)
    values = np.full((owners.max() + 1, len(classes)), np.nan)
    values[owners, columns] = 0
    np.add.at(values, (owners, columns), recompute(evidence).player_values)
    return ByClass(classes, values)


def _from_coalitions(evidence: Evidence) -> Iterator[tuple[int, _Mean]]:
    """A layer mean is the mean utility with the player, less that without it one size down.

    That needs all coalitions of both sizes, or a uniform sample of them.
    """
    n, sizes = evidence.players.n, evidence.coalitions.sum(1)
    counts = np.bincount(sizes, minlength=n + 1).tolist()
    uniform = evidence.estimator == "stratified/1"
    usable = [count == choose(n, s) or (uniform and count > 0) for s, count in enumerate(counts)]

    def mean(size: int, member: bool) -> _Mean:
        rows = sizes == size
        chosen = evidence.coalitions[rows] == member
        untried = 1 - counts[size] / choose(n, size)
        return _mean(evidence, evidence.utilities[rows, None], chosen, untried)

    for size in range(1, n + 1):
        if usable[size] and usable[size - 1]:
            after, before = mean(size, True), mean(size - 1, False)
            yield size, (after[0] - before[0], after[1] + before[1])


def _from_marginals(evidence: Evidence) -> Iterator[tuple[int, _Mean]]:
    # A truncated walk records zeros that it never measured.
    if evidence.estimator not in _OF_MARGINALS or evidence.method.truncation:
        return
    marginals = marginals_of(evidence)
    sizes = evidence.coalitions.sum(1)[evidence.draws["after"][:, 0] - 1]
    for size in np.unique(sizes).tolist():
        yield size, _mean(evidence, marginals, sizes == size, untried=1)


def _mean(evidence: Evidence, draws: Floats, chosen: Bools, untried: float) -> _Mean:
    """Of each player's `chosen` draws, `[draws, players]`, which leave a share `untried`."""
    counts = chosen.sum(0)
    # One draw of many has no error bar, and would pass for exact.
    counts = np.where(counts >= (2 if untried else 1), counts, np.nan)
    means = (draws * chosen).sum(0) / counts
    summed = evidence.players.by_owner(means)
    if not untried:
        return summed, np.zeros_like(summed)
    pulls = (draws - means) * chosen * np.sqrt(untried / (counts * (counts - 1)))
    return summed, (evidence.players.by_owner(pulls) ** 2).sum(0)
