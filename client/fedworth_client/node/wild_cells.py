"""Numbers far from all the others in their column, such as a slip or a code for a missing value.

What is wild follows from the file and the schema alone. So the owner can be shown it, and no buyer
can choose which rows it sets apart.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fedworth.tables import Rows, Table
from fedworth.tables.bounds import Bounds
from fedworth.tables.cells.spelling import counted, quoted

GAP, GAP_PAST_BOUNDS = 30, 10
"""A wild cell is so many times as far from the median as any other. Heavy tails seldom are."""
FEWEST_OTHERS = 10
"""Different numbers that show a column's spread, unless the schema's bounds do."""
MOST_WILD = 1 / 3
"""Of a column's cells."""
_MAX_NAMED = 5

Numbers = NDArray[np.float64]


@dataclass(frozen=True)
class _Column:
    name: str
    at: int | None
    """Among the schema's columns. None is the label."""
    wild: NDArray[np.int64]
    others: Bounds


def wild_cell_notes(table: Table, rows: Rows) -> Iterator[str]:
    """For the owner's eyes only. `rows` are those of the table."""
    for column in _wild_columns(rows, features=True):
        cells = rows.labels if column.at is None else rows.values[:, column.at]
        named = [f"{cells[r]:.15g} in row {table.lines[r]}" for r in column.wild[:_MAX_NAMED]]
        if more := len(column.wild) - len(named):
            named.append(f"and {more:,} more")
        least, most = column.others
        remedy = "take the row out" if column.at is None else "leave it empty"
        yield (
            f"{table.name}, column {quoted(column.name)} has "
            f"{counted(len(column.wild), 'wild cell')}: {', '.join(named)}. The others run from "
            f"{least:.15g} to {most:.15g}. Jobs clip such a number, and it lowers your value. "
            f"Correct it or, if it stands for a missing value, {remedy}."
        )


def clip_wild_cells(rows: Rows, *, features: bool) -> Rows:
    """Clip each wild label, and with `features` each wild number, to the others' range."""
    if not (columns := list(_wild_columns(rows, features=features))):
        return rows
    values, labels = rows.values.copy() if features else rows.values, rows.labels.copy()
    for column in columns:
        cells = labels if column.at is None else values[:, column.at]
        cells.clip(*column.others, out=cells)
    return replace(rows, values=values, labels=labels)


def _wild_columns(rows: Rows, *, features: bool) -> Iterator[_Column]:
    schema = rows.schema
    looked_at: list[tuple[str, int | None, Numbers, Bounds | None]] = [
        (column.name, at, rows.values[:, at], column.bounds)
        for at, column in enumerate(schema.columns)
        if features and column.kind == "number"
    ]
    if not schema.classes:
        looked_at.append((schema.label, None, rows.labels, schema.label_bounds))
    for name, at, cells, bounds in looked_at:
        if others := _range_without_wild(cells[~np.isnan(cells)], bounds):
            wild = np.flatnonzero((cells < others[0]) | (cells > others[1]))
            yield _Column(name, at, wild, others)


def _range_without_wild(numbers: Numbers, bounds: Bounds | None) -> Bounds | None:
    """None unless some are wild."""
    if not len(numbers):
        return None
    distances = np.abs(numbers - np.median(numbers))
    ranked = np.sort(distances)
    gaps = (ranked[1:] > GAP_PAST_BOUNDS * ranked[:-1]) & (ranked[:-1] > 0)
    gaps[: int((1 - MOST_WILD) * len(gaps))] = False
    for last in np.flatnonzero(gaps):
        others, beyond = numbers[distances <= ranked[last]], numbers[distances > ranked[last]]
        span = bounds[1] - bounds[0] if bounds else 0
        past_bounds = bounds and ((beyond < bounds[0] - span) | (beyond > bounds[1] + span)).all()
        is_wide = ranked[last + 1] > GAP * ranked[last]
        if past_bounds or (is_wide and len(np.unique(others)) >= FEWEST_OTHERS):
            return float(others.min()), float(others.max())
    return None
