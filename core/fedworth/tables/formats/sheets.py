"""From one worksheet's XML to a table.

openpyxl streams the values. It tells of formulas, hidden rows and merged cells only if it holds the
whole workbook as objects, which no limit of ours could bound. So those come from the XML.
"""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, time
from itertools import islice, pairwise
from typing import Any
from xml.etree.ElementTree import Element, iterparse

from openpyxl.utils.cell import coordinate_to_tuple, get_column_letter, range_boundaries

from fedworth.errors import InputError
from fedworth.tables.cells.numerals import written
from fedworth.tables.cells.spelling import counted
from fedworth.tables.dialect import Dialect
from fedworth.tables.formats.grid import UNCALCULATED, Record, table_from_records
from fedworth.tables.limits import MAX_COLUMNS, MAX_LINES, check_extent
from fedworth.tables.table import Table

_MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3}\d{1,7}:[A-Z]{1,3}\d{1,7})["']""")
_ROW = re.compile(rb"<(?:\w+:)?row[\s/>]")
_NAMESPACE = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
_MAX_TAGS_IN_A_ROW = 8 * 16_384  # a sheet's full width, of cells with formulas


class SheetParser:
    """`sheet` is openpyxl's view of `xml`. `stale` says that a formula's stored 0 is no result."""

    def __init__(self, sheet: Any, xml: bytes, *, stale: bool) -> None:
        self.sheet, self.xml, self.stale = sheet, xml, stale
        # Left, top, right and bottom. They follow the rows, and are needed before them.
        self.merged: list[Any] = [range_boundaries(ref.decode()) for ref in _MERGED.findall(xml)]
        self.typed: set[str] = set()
        self.hidden = 0

    def rows(self) -> Iterator[tuple[int, dict[int, str]]]:
        """Each row's number and its filled cells. A cell merged downwards is in each row."""
        bottoms = {(top, left): bottom for left, top, right, bottom in self.merged if left == right}
        carried: dict[int, tuple[int, str]] = {}
        for line, row, values in self._parsed():
            cells = self._cells(row, values)
            if bottoms:
                carried = {column: held for column, held in carried.items() if held[0] >= line}
                for column, text in cells.items():
                    if bottom := bottoms.get((line, column)):
                        carried[column] = bottom, text
                if cells:
                    cells |= {column: text for column, (_, text) in carried.items()}
            if cells:
                self.hidden += row.get("hidden") in ("1", "true")
                yield line, cells

    def _parsed(self) -> Iterator[tuple[int, Element, tuple[object, ...]]]:
        """Each row's number, its XML and its values."""
        self.sheet.reset_dimensions()  # a sheet's stated size may be wrong
        rows, line = self.sheet.iter_rows(values_only=True), 0
        for _, row in iterparse(io.BytesIO(self.xml)):
            if row.tag == f"{_NAMESPACE}row":
                above, line = line, int(float(row.get("r", line + 1)))
                if not above < line <= MAX_LINES:
                    raise ValueError("a row is out of order, and openpyxl would drop it")
                yield line, row, next(islice(rows, line - above - 1, None))
                row.clear()

    def _cells(self, row: Element, values: tuple[object, ...]) -> dict[int, str]:
        cells, column = {}, 0
        for cell in row:
            column = coordinate_to_tuple(place)[1] if (place := cell.get("r")) else column + 1
            if (value := values[column - 1]) is not None:
                cells[column] = self._text(value)
            if cell.find(f"{_NAMESPACE}f") is not None and cell.get("t", "n") == "n":
                result = cell.findtext(f"{_NAMESPACE}v")
                if not result or (self.stale and result == "0"):
                    cells[column] = UNCALCULATED
        return cells

    def _text(self, value: object) -> str:
        if isinstance(value, float):
            self.typed.add(text := written(value))
            return text
        if isinstance(value, datetime) and value.time() == time():
            return str(value.date())
        return str(value)


def check_sheet(xml: bytes, name: str) -> None:
    """By counting tags, which is far quicker than parsing them."""
    starts = [row.start() for row in islice(_ROW.finditer(xml), MAX_LINES + 1)]
    check_extent(name, len(starts), 1)
    for start, end in pairwise([*starts, max(xml.rfind(b"sheetData>"), 0)]):
        if xml.count(b"<", start, end) > _MAX_TAGS_IN_A_ROW:
            raise InputError(f"{name} has a row over the limit of {MAX_COLUMNS:,} columns.")


def table_from_sheet(parser: SheetParser, name: str, dialect: Dialect) -> Table:
    rows, used = [], set[int]()
    for line, cells in parser.rows():
        rows.append((line, cells))
        used.update(cells)
        check_extent(name, len(rows), len(used))
    notes = [f"{name}: also read {counted(parser.hidden, 'hidden row')}."] if parser.hidden else []
    columns = sorted(used)
    if dialect.header is False:
        dialect = replace(dialect, sheet_columns=columns)
    records = (Record(line, [cells.get(at, "") for at in columns]) for line, cells in rows)
    table = table_from_records(
        records, name=name, dialect=dialect, usual_mark=".", notes=notes, typed=parser.typed
    )
    # A title may span columns. From the header down, nothing says which column is meant.
    first, last = int(table.lines[0]), int(table.lines[-1])
    if dialect.header is not False:
        first = max(line for line, _ in rows if line < first)
    for left, top, right, bottom in parser.merged:
        if left < right and bottom >= first and top <= last:
            raise InputError(
                f"{name}, row {top}: the cells {get_column_letter(left)}{top} to "
                f"{get_column_letter(right)}{bottom} are merged across columns. "
                "Unmerge them and fill in each, or delete the row."
            )
    return table
