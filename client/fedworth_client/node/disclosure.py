"""What would set a few rows apart in the sums that a node sends."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fedworth.tables import Encoding, Rows
from fedworth.tables.encoding import CLIP


@dataclass(frozen=True)
class Zeroed:
    """For the owner's eyes only. A level that is not `rare` is zeroed as cover."""

    column: str
    level: str
    rows: int
    rare: bool


def hide_rare_levels(rows: Rows, fewest: int, *, by_class: bool) -> tuple[Rows, list[Zeroed]]:
    """These rows, such that in each player no level, nor its lack, marks fewer than `fewest`.

    Nor does a hashed word, or a pair of words.
    """
    rows = _without_rare_words(rows, fewest, by_class)
    if not by_class or not any(column.levels for column in rows.schema.columns):
        return _hide(rows, fewest)
    values, zeroed = rows.values.copy(), []
    for label in np.unique(rows.labels):
        inside = rows.labels == label
        cell, of_cell = _hide(rows.take(inside), fewest)
        values[inside] = cell.values
        zeroed += of_cell
    return replace(rows, values=values), zeroed


def _without_rare_words(rows: Rows, fewest: int, by_class: bool) -> Rows:
    if rows.sparse is None or fewest < 2:
        return rows
    kept = rows.sparse.copy()
    held = kept.indices.astype(np.int64)
    if by_class:
        held += np.repeat(rows.labels * kept.shape[1], np.diff(kept.indptr))
    _, places, counts = np.unique(held, return_inverse=True, return_counts=True)
    kept.data[counts[places] < fewest] = 0
    kept.eliminate_zeros()
    return replace(rows, sparse=kept)


def zeroed_words(rows: Rows, served: Rows) -> float | None:
    """The share of the rows' words and word pairs that are not served, if they have any."""
    if rows.sparse is None or served.sparse is None or not rows.sparse.nnz:
        return None
    return 1 - served.sparse.nnz / rows.sparse.nnz


def _hide(rows: Rows, fewest: int) -> tuple[Rows, list[Zeroed]]:
    """Zeroing a rare level is not enough. The intercept less a column's levels marks exactly the
    rows that have none, so where those are few, the rarest level left is zeroed to join them."""
    rows, rare = rows.without_rare_levels(fewest)
    zeroed = [
        Zeroed(column, level, count, rare=True)
        for column, levels in rare.items()
        for level, count in levels.items()
    ]
    values = rows.values
    for at, column in enumerate(rows.schema.columns):
        blank = np.isnan(held := rows.values[:, at])
        if column.levels and 0 < blank.sum() < fewest and not blank.all():
            levels, counts = np.unique(held[~blank], return_counts=True)
            cover = levels[counts.argmin()]
            values = values.copy() if values is rows.values else values
            values[held == cover, at] = np.nan
            name = column.levels[int(cover)]
            zeroed.append(Zeroed(column.name, name, int(counts.min()), rare=False))
    return rows if values is rows.values else replace(rows, values=values), zeroed


def encoding_singles_out(
    encoding: Encoding, rows: Rows, players: NDArray[np.int64], fewest: int
) -> bool:
    """Whether clipping turns a column into a mark on a few of a player's rows.

    A tiny scale does: with the mean at 97, every age under it encodes as −5.
    """
    if not encoding.standardise or rows.schema.image:
        return False
    numbers = rows.values[:, [column.is_number for column in rows.schema.columns]]
    for player in np.unique(players):
        held = numbers[players == player]
        with np.errstate(over="ignore"):
            scaled = (held - encoding.means) / encoding.scales
        present = (~np.isnan(held)).sum(0)
        clipped = np.maximum((scaled <= -CLIP).sum(0), (scaled >= CLIP).sum(0))
        apart = present - clipped
        for at in np.flatnonzero((apart > 0) & (apart < fewest) & (apart < clipped)):
            # A column that marks so few as it stands does so under every encoding.
            if _unusual(held[:, at]) >= fewest:
                return True
    return False


def sparse_columns(rows: Rows, fewest: int) -> dict[str, int]:
    """The numbers and dates in which only a few rows differ from the rest, with their count."""
    found = {}
    for at, column in enumerate(rows.schema.columns):
        if column.is_number:
            # A missing number encodes as one more value.
            values = np.nan_to_num(rows.values[:, at], nan=np.inf)
            if 0 < (count := _unusual(values)) < fewest:
                found[column.name] = count
    return found


def small_classes(rows: Rows, fewest: int) -> dict[str, int]:
    """The classes that only a few rows have, with their count."""
    if not rows.schema.classes:
        return {}
    counts = np.bincount(rows.labels).tolist()
    return {rows.schema.classes[y]: count for y, count in enumerate(counts) if 0 < count < fewest}


def _unusual(values: NDArray[np.float64]) -> int:
    """How many of those present differ from the commonest."""
    counts = np.unique(values[~np.isnan(values)], return_counts=True)[1]
    return int(counts.sum() - counts.max())
