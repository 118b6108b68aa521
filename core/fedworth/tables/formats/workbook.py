"""The loader for Excel workbooks: bounds the work, and picks the sheet that holds the table."""

import io
import posixpath
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any
from xml.etree.ElementTree import fromstring
from zipfile import ZipFile

from openpyxl import load_workbook as open_workbook

from fedworth.errors import InputError
from fedworth.tables.cells.spelling import counted, fold, listed, quoted
from fedworth.tables.dialect import Dialect
from fedworth.tables.formats.archives import check_size
from fedworth.tables.formats.sheets import SheetParser, check_sheet, table_from_sheet
from fedworth.tables.limits import MAX_BYTES, MAX_SETTINGS_ELEMENTS, MAX_SHEET_ELEMENTS
from fedworth.tables.table import Table

# These parts grow with the data, and are streamed or not read. The rest become Python objects.
_BULK = re.compile(r"xl/(worksheets/[^/]+$|sharedStrings|calcChain|pivotCache/|externalLinks/)")
_WORKBOOK = "xl/workbook.xml"
_LINKS = "xl/_rels/workbook.xml.rels"
_LINK_ID = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"
_AS_CSV = "Save the table as CSV or Parquet."
# The API and the console take no options, so a message first gives a remedy that needs none.
_NAME_IT = "On the command line or in Python, you can name the sheet instead (--sheet, sheet=)."


@dataclass(frozen=True)
class _Sheet:
    title: str
    path: str
    visible: bool
    values: int


def load_workbook(archive: ZipFile, name: str, dialect: Dialect) -> Table:
    """The sheet that is named. Else the visible one with the most values, unless another looks
    like more of the same table."""
    values = _survey(archive, name)
    with _faults_named(name):
        every = list(_sheets(archive, values))
        sheets = [sheet for sheet in every if sheet.values]
        if dialect.sheet is not None:
            sheets = [_named(every, dialect.sheet, name)]
        visible = [sheet for sheet in sheets if sheet.visible or dialect.sheet is not None]
        if not visible:
            raise InputError(f"{name} has no visible sheet with values. Export it again.")
        if len({s.path for s in sheets}) + len({s.title for s in sheets}) < 2 * len(sheets):
            raise ValueError("two sheets share a part or a title")
        chosen = max(visible, key=lambda sheet: sheet.values)
        others = [sheet for sheet in sheets if sheet is not chosen]
        place = (
            f"{name}, sheet {quoted(chosen.title)}" if others or dialect.sheet is not None else name
        )
        # Libraries that cannot calculate write 0 for each formula, and ask Excel to do it.
        stale = bool(re.search(rb'fullCalcOnLoad="(1|true)"', archive.read(_WORKBOOK)))

        for sheet in visible:
            check_sheet(archive.read(sheet.path), name)
        book = _opened(archive, {sheet.path for sheet in every} - {s.path for s in visible})

        def parser(sheet: _Sheet) -> SheetParser:
            return SheetParser(book[sheet.title], archive.read(sheet.path), stale=stale)

        table = table_from_sheet(parser(chosen), place, replace(dialect, sheet=chosen.title))
        for sheet in others:
            if sheet.visible and (dialect.header is False or _continues(table, parser(sheet))):
                raise InputError(
                    f"{name}: the sheets {listed([chosen.title, sheet.title])} could both hold "
                    f"the table. Put all rows on one sheet, and delete the other. {_NAME_IT}"
                )
    if not others:
        return table
    note = (
        f"{name}: read the sheet {quoted(chosen.title)}, and skipped "
        f"{counted(len(others), 'smaller or hidden sheet')}: {listed([s.title for s in others])}. "
        f"To read another, save it as a file of its own. {_NAME_IT}"
    )
    return replace(table, notes=(note, *table.notes))


def _named(sheets: list[_Sheet], title: str, name: str) -> _Sheet:
    alike = [sheet for sheet in sheets if fold(sheet.title) == fold(title)]
    if not alike:
        titles = listed([sheet.title for sheet in sheets])
        raise InputError(f"{name} has no sheet {quoted(title)}. Its sheets are {titles}.")
    found = max(alike, key=lambda sheet: sheet.title == title)
    if not found.values:
        raise InputError(f"{name}: the sheet {quoted(found.title)} has no values. Name another.")
    return found


def _survey(archive: ZipFile, name: str) -> dict[str, int]:
    """About how many values each part holds. Checks the limits before any XML is parsed."""
    check_size(archive, name, MAX_BYTES, _AS_CSV)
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
        for count, most, what in (
            (bulk, MAX_SHEET_ELEMENTS, "its sheets (a cell takes two or three)"),
            (settings, MAX_SETTINGS_ELEMENTS, "its styles and other parts"),
        ):
            if count > most:
                raise InputError(
                    f"{name} is over the limit of {most:,} XML elements in {what}. {_AS_CSV}"
                )
        ends = (b"</v>", b":v>", b"</is>", b":is>", b"</f>")
        values[member.filename] = sum(map(part.count, ends))
    return values


def _sheets(archive: ZipFile, values: dict[str, int]) -> Iterator[_Sheet]:
    """openpyxl does not say which part holds a sheet. A chart's sheet counts as empty."""
    links = {link.get("Id"): link for link in fromstring(archive.read(_LINKS))}
    for sheet in fromstring(archive.read(_WORKBOOK)).iterfind("{*}sheets/{*}sheet"):
        if key := sheet.get(_LINK_ID):
            link = links[key]
            path = posixpath.normpath(posixpath.join("/xl", link.attrib["Target"]))[1:]
            held = 0 if "chartsheet" in link.attrib["Type"] else values[path]
            yield _Sheet(
                sheet.attrib["name"], path, sheet.get("state", "visible") == "visible", held
            )


def _opened(archive: ZipFile, unread: set[str]) -> Any:
    """openpyxl stops at a fault in any part, so it gets a copy with only what the cells need."""
    with ZipFile(content := io.BytesIO(), "w") as copy:
        for member in set(archive.namelist()) - unread:
            if not member.startswith("docProps/"):
                part = archive.read(member)
                if member == _WORKBOOK:  # print areas and the like belong to no sheet then
                    part = re.sub(rb"""\slocalSheetId=["']\d+["']""", b"", part)
                copy.writestr(member, part)
    return open_workbook(content, read_only=True, data_only=True, keep_links=False)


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
