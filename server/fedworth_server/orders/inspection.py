"""What a buyer's rows hold, and whether they look like the pool's. Messages quote cells."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedworth.api.valuations import QuotedFile
from fedworth.errors import InputError
from fedworth.tables import Column, Rows, Schema, Table, conform, read_table
from fedworth.tables.bounds import Bounds, suggest_bounds
from fedworth.tables.cells.spelling import counted, listed, quoted
from fedworth.tables.overlap import overlap_warnings

FAR, FAR_SHARE, VERY_FAR = 1, 0.05, 10
"""In spans of a column's bounds. An honest file of heavy-tailed numbers has a few beyond `FAR`."""
_MAX_NAMED = 5
_EPOCH = date(1970, 1, 1)

Numbers = NDArray[np.float64]
File = tuple[str, bytes]
"""A name and a content."""


@dataclass(frozen=True)
class Findings:
    """The buyer should confirm `doubts` before it pays. `notes` say what was not checked."""

    validation: QuotedFile
    base: QuotedFile | None
    doubts: list[str]
    warnings: list[str]
    notes: list[str]


def inspect(
    schema: Schema, validation: File, base: File | None = None
) -> tuple[Findings, NDArray[Any]]:
    """Also returns the validation set's labels.

    Raises:
        InputError: A file does not fit the schema, one of its columns is wholly unreadable, or it
            holds nothing but labels.
    """
    rows, summary, doubts = _inspect(*validation, schema)
    own, own_summary, more = _inspect(*base, schema, like=rows) if base else (None, None, [])
    warnings, notes = overlap_warnings(rows, own), _unchecked_notes(rows)
    return Findings(summary, own_summary, doubts + more, warnings, notes), rows.labels


def _inspect(
    name: str, content: bytes, schema: Schema, like: Rows | None = None
) -> tuple[Rows, QuotedFile, list[str]]:
    """A validation set or, with that as `like`, a base."""
    table = read_table(content, name=name, image_size=schema.image_size)
    rows = conform(table, schema)
    doubts = [*_unknown_levels(table, rows), *_outside_bounds(name, rows, like)]
    if schema.columns and np.isnan(rows.values).all():
        raise InputError(
            f"{name} has labels, but all its other columns are empty. Fill in the values from "
            "which the model is to predict."
        )
    if len(doubts) > _MAX_NAMED + 1:
        more = len(doubts) - _MAX_NAMED
        doubts[_MAX_NAMED:] = [f"{name}: {more:,} more columns are unlike the pool's in such ways."]
    if like is None and (rows.labels == rows.labels[0]).all():
        held = "only one row" if len(rows) == 1 else "the same label in every row"
        doubts.append(f"{name} has {held}, so it cannot tell a good model from a bad one.")
    counts = np.bincount(rows.labels, minlength=len(schema.classes)) if schema.classes else ()
    summary = QuotedFile(
        name,
        len(rows),
        dict(zip(schema.classes, map(int, counts), strict=True)),
        {
            column.name: (_shown(column, values.min()), _shown(column, values.max()))
            for column, values in _measures(rows).items()
        },
        [*table.notes, *rows.notes],
    )
    return rows, summary, doubts


def _unchecked_notes(rows: Rows) -> list[str]:
    """Of the columns whose units nothing could be compared with."""
    if not (names := [column.name for column in _measures(rows) if not column.bounds]):
        return []
    return [
        f"The pool states no range for {listed(names, most=8)}, so check yourself that your "
        "numbers are in the pool's units."
    ]


def _unknown_levels(table: Table, rows: Rows) -> Iterator[str]:
    unreadable = []
    for at, column in enumerate(rows.schema.columns):
        if not column.levels or not (missing := np.isnan(rows.values[:, at])).any():
            continue
        texts = table.optional_texts(column.name)
        unknown = [texts[row] for row in np.flatnonzero(missing).tolist() if texts[row]]
        found = (
            f"{listed(sorted(set(unknown)), most=4)} where the pool has "
            f"{listed(column.levels, most=8)}"
        )
        if unknown and missing.all():
            unreadable.append(f"Column {quoted(column.name)} has {found}.")
        elif len(unknown) >= np.count_nonzero(~missing) > 0:
            yield (
                f"{table.name}, column {quoted(column.name)}: {len(unknown):,} of "
                f"{counted(len(rows), 'cell')} count as missing. They hold {found}."
            )
    if unreadable:
        raise InputError(
            f"{table.name} has {counted(len(unreadable), 'column')} in which no cell can be read. "
            f"{' '.join(unreadable[:_MAX_NAMED])} Write the pool's values, or leave the cells "
            "empty."
        )


def _outside_bounds(name: str, rows: Rows, like: Rows | None) -> Iterator[str]:
    """Where the pool states no bounds, a base is held against the validation set."""
    others = _measures(like) if like else {}
    for column, values in _measures(rows).items():
        bounds, whose = column.bounds, "the pool's"
        if not bounds and column in others and np.ptp(others[column]):
            bounds = suggest_bounds(others[column], dates=column.kind == "date")
            whose = "your validation set's"
        if bounds and (outside := _count_outside(column, values, bounds)):
            yield (
                f"{name}, column {quoted(column.name)} runs from "
                f"{_span(column, (values.min(), values.max()))}, and {whose} from "
                f"{_span(column, bounds)}, which leaves {outside:,} of "
                f"{counted(len(values), 'value')} outside. Check its unit, and for numbers that "
                "stand for a missing value."
            )


def _count_outside(column: Column, values: Numbers, bounds: Bounds) -> int:
    """0 unless the values are so far outside, or so many, that they may mean something else."""
    least, most = bounds
    beyond, span = np.maximum(least - values, values - most), most - least
    is_far = beyond.max() > VERY_FAR * span or np.mean(beyond > FAR * span) > FAR_SHARE
    # A buyer's dates are often later than all of the pool's.
    is_shifted = column.kind != "date" and np.mean(beyond > 0) > 0.5
    return int(np.count_nonzero(beyond > 0)) if is_far or is_shifted else 0


def _measures(rows: Rows) -> dict[Column, Numbers]:
    """The numbers and dates that are present, by column. A numeric label is one too."""
    schema = rows.schema
    found = {c: rows.values[:, at] for at, c in enumerate(schema.columns) if c.is_number}
    if not schema.classes:
        found[Column(schema.label, "number", bounds=schema.label_bounds)] = rows.labels
    present = {column: values[~np.isnan(values)] for column, values in found.items()}
    return {column: values for column, values in present.items() if len(values)}


def _shown(column: Column, value: float) -> float | str:
    if column.kind != "date":
        return float(value)
    # A time zone can carry a moment past the calendar's ends.
    day = min(max(value // 1, (date.min - _EPOCH).days), (date.max - _EPOCH).days)
    return (_EPOCH + timedelta(day)).isoformat()


def _span(column: Column, bounds: Bounds) -> str:
    return QuotedFile.span((_shown(column, bounds[0]), _shown(column, bounds[1])))
