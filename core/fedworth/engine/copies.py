"""Which contributors hold the same rows, judged from their sketches alone.

Two samples of one distribution differ in their means and covariances, by an amount that follows
from their own spread and size. Copies differ by far less.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import gammaincinv

from fedworth.learning import Data
from fedworth.learning.sketch import Sketch, probe

Floats = NDArray[np.float64]

CHANCE = 1e-9
"""That two normal samples of one distribution pass for copies."""
ALIKE, LABELS_ALIKE, MEANS_ALIKE = 0.1, 0.25, 0.5
"""The most that copies differ by, where two samples of one distribution differ by about 1."""
SPREADS_ALIKE = 0.5
"""The most that a variance differs by between copies, as a part of its size."""
COARSE = 1 / 32
"""Rows are coarse if two of them are equal this often. Whole samples can then be, too."""

UNCHECKED = (
    "Copies were not looked for: under `private_ridge` a node sends nothing but its one release, "
    "whose noise hides them."
)


def find_copies(sketches: Sequence[Sketch], validation: Data) -> list[list[int]]:
    """The groups of two or more, by their places in `sketches`.

    In a group, the fewest rows come first, and among equals the earliest. The first represents
    the others, so that neither repeated rows nor a later, noised copy is ever trained on.
    """
    sums, coarse = np.stack(sketches), _is_coarse(validation)
    rows = sums[:, -1, -1]
    with np.errstate(all="ignore"):
        means, squares = sums[:, -1, :-1] / rows[:, None], sums[:, :-1, :-1] / rows[:, None, None]
        covariances = squares - means[:, :, None] * means[:, None, :]
        spreads, sizes = (
            each[:, :-1, :-1].trace(axis1=1, axis2=2) for each in (covariances, squares)
        )
        # One row, or one row repeated, has only rounding for a spread.
        varied = np.flatnonzero(are_sane(sums) & (spreads > 1e-10 * np.abs(sizes)))
        pairs = []
        for place, one in enumerate(varied):
            others = varied[:place]
            # By the larger count, or stating few rows would make anyone a copy of everyone.
            counts = np.maximum(rows[one], rows[others])
            gaps = np.square(means[others] - means[one])[:, :-1].sum(1) * counts
            near = gaps < MEANS_ALIKE * (spreads[one] + spreads[others])
            others = others[near]
            same = _alike(
                means[others] - means[one],
                covariances[one],
                covariances[others],
                counts[near],
                coarse,
            )
            pairs += [(one, other) for other in others[same]]
    ends = np.array(pairs, int).reshape(-1, 2).T
    links = coo_array((np.ones(len(pairs)), (ends[0], ends[1])), shape=(len(rows), len(rows)))
    labels = connected_components(links, directed=False)[1]
    groups = (np.flatnonzero(labels == label) for label in np.flatnonzero(np.bincount(labels) > 1))
    return [group[rows[group].argsort(kind="stable")].tolist() for group in groups]


def are_sane(sketches: Floats) -> NDArray[np.bool_]:
    """No true sum nears 1e100."""
    return np.asarray((np.abs(sketches) < 1e100).all((1, 2)))


def copies_warnings(groups: Iterable[Sequence[str]]) -> list[str]:
    return [
        f"{', '.join(names[:-1])} and {names[-1]} hold the same rows, or nearly. They are one "
        f"player, trained on the rows of {names[0]}, and share its value and payout equally."
        for names in groups
    ]


def _alike(
    shifts: Floats, own: Floats, theirs: Floats, rows: Floats, coarse: bool
) -> NDArray[np.bool_]:
    """For each pair, from the difference of its means and its two covariances, label last."""
    mean, change = (own + theirs) / 2, theirs - own
    spreads, axes = np.linalg.eigh(mean[:, :-1, :-1])
    spreads = spreads.clip(min=0)
    # Short axes count for less, since a little noise is a lot along them.
    scales = spreads + spreads.mean(1, keepdims=True) / 2
    weights, axes = spreads / scales, axes / np.sqrt(scales)[:, None, :]
    # Noise adds to every variance, however many rows there are. So only covariances count.
    a, b = np.triu_indices(weights.shape[1], 1)
    moved = np.einsum("pi,pij->pj", shifts[:, :-1], axes)
    along = axes.transpose(0, 2, 1) @ change[:, :-1, :-1] @ axes
    turned, stretched = along[:, a, b], along.diagonal(axis1=1, axis2=2)
    seen, expected = np.hstack([moved, turned]), np.hstack([weights, weights[:, a] * weights[:, b]])

    # The label's mean and its covariances. A label that never varies must be the same one.
    variance = mean[:, -1, -1:]
    labels_seen = np.hstack([shifts[:, -1:], np.einsum("pi,pij->pj", change[:, -1, :-1], axes)])
    labels_seen /= np.sqrt(variance.clip(min=1e-12))
    labels_expected = np.hstack([np.ones_like(variance), weights]) * (variance > 1e-12)

    def ratio(differences: Floats, variances: Floats) -> Floats:
        return np.asarray(np.square(differences).sum(1) * rows / 2 / variances.sum(1).clip(min=1))

    seen, expected = np.hstack([seen, labels_seen]), np.hstack([expected, labels_expected])
    # With few columns, samples come close by chance. This is a quantile of χ² over its freedom.
    half_freedom = expected.sum(1) ** 2 / np.square(expected).sum(1) / 2
    limit = np.minimum(gammaincinv(half_freedom, CHANCE) / half_freedom, ALIKE)
    alike = (ratio(seen, expected) < limit) & (ratio(labels_seen, labels_expected) < LABELS_ALIKE)
    # Or a huge spread, beside which any difference is small, would be a copy of everyone.
    alike &= np.abs(stretched).max(1) < SPREADS_ALIKE
    alike &= np.abs(change[:, -1, -1]) <= SPREADS_ALIKE * variance[:, 0] + 1e-12
    if coarse:
        # Along each axis, two samples' counts tie about once in √rows.
        alike &= rows ** -((weights > 0.1).sum(1) / 2) < np.sqrt(CHANCE) / 100
    return np.asarray(alike)


def _is_coarse(validation: Data) -> bool:
    counts = np.unique(probe(validation).round(9), axis=0, return_counts=True)[1]
    total = int(counts.sum())
    return bool((counts * (counts - 1)).sum() > COARSE * total * (total - 1))
