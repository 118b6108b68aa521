"""The loader for Excel workbooks: bounds the work, and picks the sheet that holds the table."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any
from zipfile import ZipFile

from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.stylesheet import apply_stylesheet

from fedworth.errors import InputError
from fedworth.tables.cells.spelling import counted, fold, listed, quoted
from fedworth.tables.formats.sheets import SheetParser, check_sheet, table_from_sheet
from fedworth.tables.limits import MAX_BYTES, MAX_SETTINGS_ELEMENTS, MAX_SHEET_ELEMENTS
from fedworth.tables.table import Table

# These parts grow with the data, and are streamed or not read. The rest become Python objects.
_BULK = re.compile(r"xl/(worksheets/[^/]+$|sharedStrings|calcChain|pivotCache/|externalLinks/)")
_AS_CSV = "Save the table as CSV or Parquet."


@dataclass(frozen=True)
class _Sheet:
    title: str
    path: str
    visible: bool
    values: int


def load_workbook(archive: ZipFile, content: bytes, name: str, header: bool) -> Table:
    """The visible sheet with the most values, unless another looks like more of the same table."""
    values = _survey(archive, name)
    with _faults_named(name):
        reader = _opened(content)
        sheets = [
            _Sheet(sheet.name, link.target, sheet.state == "visible", values[link.target])
            for sheet, link in reader.parser.find_sheets()
            if values[link.target]
        ]
        visible = [sheet for sheet in sheets if sheet.visible]
        if not visible:
            raise InputError(f"{name} has no visible sheet with values. Export it again.")
        if len({sheet.path for sheet in sheets}) < len(sheets):
            raise ValueError("two sheets share one part")
        chosen = max(visible, key=lambda sheet: sheet.values)
        others = [sheet for sheet in sheets if sheet is not chosen]
        place = f"{name}, sheet {quoted(chosen.title)}" if others else name
        # Libraries that cannot calculate write 0 for each formula, and ask Excel to do it.
        stale = bool(re.search(rb'fullCalcOnLoad="(1|true)"', archive.read("xl/workbook.xml")))

        def parser(sheet: _Sheet) -> SheetParser:
            check_sheet(xml := archive.read(sheet.path), name)
            return SheetParser(xml, reader, stale=stale)

        table = table_from_sheet(parser(chosen), place, header)
        for sheet in others:
            if sheet.visible and (not header or _continues(table, parser(sheet))):
                raise InputError(
                    f"{name}: the sheets {listed([chosen.title, sheet.title])} could both hold "
                    "the table. Put all rows on one sheet, or save each sheet as its own file."
                )
    if not others:
        return table
    note = (
        f"{name}: read the sheet {quoted(chosen.title)}, and skipped "
        f"{counted(len(others), 'smaller or hidden sheet')}: {listed([s.title for s in others])}."
    )
    return replace(table, notes=(note, *table.notes))


def _survey(archive: ZipFile, name: str) -> dict[str, int]:
    """About how many values each part holds. Checks the limits before any XML is parsed."""
    if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
        raise InputError(
            f"{name}, unpacked, is over the limit of {MAX_BYTES / 2**20:g} MiB. {_AS_CSV}"
        )
    values, bulk, settings = {}, 0, 0
    for member in archive.infolist():
        with archive.open(member) as file:
            part = file.read(member.file_size).replace(b"\0", b"")  # UTF-16 must not hide a tag
        if b"<!ENTITY" in part:
            raise InputError(f"{name} defines XML entities, which no spreadsheet does. {_AS_CSV}")
        elements = part.count(b"<") - part.count(b"</")
        if _BULK.match(member.filename):
            bulk += elements
        elif not member.filename.startswith("xl/media/"):
            settings += elements
        if bulk > MAX_SHEET_ELEMENTS or settings > MAX_SETTINGS_ELEMENTS:
            raise InputError(f"{name} is over the limit of cells or styles. {_AS_CSV}")
        ends = (b"</v>", b":v>", b"</is>", b":is>", b"</f>")
        values[member.filename] = sum(map(part.count, ends))
    return values


def _opened(content: bytes) -> Any:
    """Only the steps of `openpyxl.load_workbook` that cells need: no charts or pictures."""
    reader = ExcelReader(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)
    reader.read_manifest()
    reader.read_strings()
    reader.read_workbook()
    apply_stylesheet(reader.archive, reader.wb)
    return reader


def _continues(table: Table, parser: SheetParser) -> bool:
    """Whether one of the sheet's first rows has most of the table's column names."""
    names = set(map(fold, table.columns))
    rows = (set(map(fold, cells.values())) for _, cells in islice(parser.rows(), 20))
    return any(2 * len(names & row) > len(names) for row in rows)


@contextmanager
def _faults_named(name: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about what it would not save
            yield
    except InputError:
        raise
    except Exception as error:  # openpyxl has no error of its own for a damaged part
        raise InputError(
            f"{name} is damaged, or is in the Strict Open XML format. Save it again as an "
            "Excel Workbook (.xlsx), or as CSV."
        ) from error
