"""A dialect under which each row is read by itself, as a private release needs.

The reader lets one cell prove a decimal mark or a day order for a whole column. Here either is
fixed only where it leads by so many rows that no change of one row could have fixed the other.
"""

from dataclasses import replace

import numpy as np

from fedworth.errors import InputError
from fedworth.tables.cells.dates import day_comes_first, day_first_votes
from fedworth.tables.cells.numerals import proving
from fedworth.tables.cells.spelling import fold
from fedworth.tables.dialect import Dialect
from fedworth.tables.schema import Schema
from fedworth.tables.table import Table, Written

_LEAD = 3
"""Changing a row moves a lead by at most 2."""


def fixed_dialect(table: Table, schema: Schema) -> Dialect:
    """The table's own, with a mark for each of the schema's numbers and an order for each date."""
    table = table.labelled_as(schema.label)
    numbers = [column.name for column in schema.columns if column.kind == "number"]
    cells = {name: table.cells_of(name) for name in numbers + [schema.label] * (not schema.classes)}
    written = {name: each for name, each in cells.items() if isinstance(each, Written)}
    rows = np.zeros((2, len(table)), bool)
    for each in written.values():
        rows |= np.array(proving(each.texts))[:, each.codes]
    points, commas = rows.sum(1).tolist()
    usual = "." if points >= commas else "," if commas - points >= _LEAD else None
    marks = dict.fromkeys(cells, usual)
    marks |= {name: None for name, each in written.items() if each.mark != usual}
    dates = (column.name for column in schema.columns if column.kind == "date")
    day_first = {name: _day_first(table.written(name)) for name in dates}
    return replace(table.dialect, marks=marks, day_first=day_first)


def _day_first(cells: Written) -> bool | None:
    lead = abs(int(day_first_votes(cells.texts) @ cells.uses))
    return day_comes_first(cells.texts) if lead >= _LEAD else None


def held_to(table: Table, dialect: Dialect) -> Table:
    """With a fixed dialect's marks and orders, in place of those that its own cells prove."""
    if table.dialect != dialect:
        raise InputError(
            f"{table.name} is not in the format or layout for which its dialect was fixed."
        )
    marks = {fold(name): mark for name, mark in (dialect.marks or {}).items()}
    orders = {fold(name): first for name, first in (dialect.day_first or {}).items()}
    cells = tuple(
        replace(each, mark=marks.get(name), day_first=orders.get(name), proves_order=False)
        if isinstance(each, Written)
        else each
        for name, each in zip(map(fold, table.columns), table.cells, strict=True)
    )
    return replace(table, cells=cells)
