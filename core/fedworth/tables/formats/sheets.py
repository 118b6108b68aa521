"""From one worksheet's XML to a table.

openpyxl's public reader shows a formula or its result, never both, and no merged cells unless it
holds the whole workbook as objects. So this builds on its streaming parser.
"""

import io
import re
from collections.abc import Iterator
from datetime import datetime, time
from itertools import islice, pairwise
from typing import Any

from openpyxl.utils.cell import get_column_letter, range_boundaries
from openpyxl.worksheet._reader import FORMULA_TAG, VALUE_TAG, WorkSheetParser

from fedworth.errors import InputError
from fedworth.tables.cells.numerals import written
from fedworth.tables.cells.spelling import counted
from fedworth.tables.formats.grid import UNCALCULATED, Record, table_from_records
from fedworth.tables.limits import MAX_COLUMNS, MAX_LINES, check_extent
from fedworth.tables.table import Table

_MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3}\d{1,7}:[A-Z]{1,3}\d{1,7})["']""")
_ROW = re.compile(rb"<(?:\w+:)?row[\s/>]")
_MAX_TAGS_IN_A_ROW = 8 * 16_384  # a sheet's full width, of cells with formulas


class SheetParser(WorkSheetParser):  # type: ignore[misc]
    """`stale` says that a formula's stored 0 is no result."""

    def __init__(self, xml: bytes, reader: Any, *, stale: bool) -> None:
        book = reader.wb
        super().__init__(
            io.BytesIO(xml),
            reader.shared_strings,
            data_only=True,
            epoch=book.epoch,
            date_formats=book._date_formats,
            timedelta_formats=book._timedelta_formats,
        )
        self.stale = stale
        # Left, top, right and bottom. They follow the rows, and are needed before them.
        self.merged: list[Any] = [range_boundaries(ref.decode()) for ref in _MERGED.findall(xml)]
        self.typed: set[str] = set()
        self.hidden = 0

    def rows(self) -> Iterator[tuple[int, dict[int, str]]]:
        """Each row's number and its filled cells. A cell merged downwards is in each row."""
        bottoms = {(top, left): bottom for left, top, right, bottom in self.merged if left == right}
        carried: dict[int, tuple[int, str]] = {}
        for line, parsed in self.parse():
            cells = {c["column"]: self._text(c["value"]) for c in parsed if c["value"] is not None}
            if bottoms:
                carried = {column: held for column, held in carried.items() if held[0] >= line}
                for column, text in cells.items():
                    if bottom := bottoms.get((line, column)):
                        carried[column] = bottom, text
                if cells:
                    cells |= {column: text for column, (_, text) in carried.items()}
            attributes = self.row_dimensions.pop(str(line), {})
            if cells:
                self.hidden += attributes.get("hidden") in ("1", "true")
                yield line, cells

    def parse_cell(self, element: Any) -> Any:
        cell = super().parse_cell(element)
        if element.find(FORMULA_TAG) is not None and element.get("t", "n") == "n":
            result = element.findtext(VALUE_TAG)
            if not result or (self.stale and result == "0"):
                cell["value"] = UNCALCULATED
        return cell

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


def table_from_sheet(parser: SheetParser, name: str, header: bool) -> Table:
    rows, used = [], set[int]()
    for line, cells in parser.rows():
        rows.append((line, cells))
        used.update(cells)
        check_extent(name, len(rows), len(used))
    notes = [f"{name}: also read {counted(parser.hidden, 'hidden row')}."] if parser.hidden else []
    columns = sorted(used)
    records = (Record(line, [cells.get(at, "") for at in columns]) for line, cells in rows)
    table = table_from_records(
        records, name=name, header=header, usual_mark=".", notes=notes, typed=parser.typed
    )
    # A title may span columns. From the header down, nothing says which column is meant.
    first, last = int(table.lines[0]), int(table.lines[-1])
    if header:
        first = max(line for line, _ in rows if line < first)
    for left, top, right, bottom in parser.merged:
        if left < right and bottom >= first and top <= last:
            raise InputError(
                f"{name}, row {top}: the cells {get_column_letter(left)}{top} to "
                f"{get_column_letter(right)}{bottom} are merged across columns. "
                "Unmerge them and fill in each, or delete the row."
            )
    return table
