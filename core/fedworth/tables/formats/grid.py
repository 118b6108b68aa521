"""From a sheet's rows of cells to a table: finds the header, and checks the rows against it."""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, count, islice
from operator import getitem
from statistics import median_high
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedworth.errors import InputError
from fedworth.tables.cells.numerals import decimal_marks, read_number, readings
from fedworth.tables.cells.spelling import clean, counted, is_missing_number, listed, quoted
from fedworth.tables.cells.texts import Texts
from fedworth.tables.dialect import Dialect
from fedworth.tables.limits import MAX_COLUMNS, check_extent
from fedworth.tables.table import Table, Written

_OPENING_ROWS = 100
_TOTAL = re.compile(r"(?:(?:grand |sub)?totals?|sum|summe|gesamt):?", re.IGNORECASE)

UNCALCULATED = "#UNCALCULATED!"
"""What a loader puts for a formula that has no result."""
_BROKEN = {
    error: f"a formula gave {error}. Correct it, or leave the cell empty."
    for error in ("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!")
} | {
    UNCALCULATED: "the formula has not been calculated. Open the workbook in a spreadsheet "
    "program, recalculate it and save it."
}


class Record(NamedTuple):
    line: int
    cells: list[str]


class Body(NamedTuple):
    """The rows below the header: each one's line, and the cells by column."""

    lines: NDArray[np.int64]
    columns: list[Written]

    def rows_like(self, texts: Sequence[str]) -> NDArray[np.intp]:
        """Those that hold just these texts."""
        rows = np.arange(len(self.lines))
        for column, text in zip(self.columns, texts, strict=True):
            if len(rows):
                rows = rows[column.texts.equal(text)[column.codes[rows]]]
        return rows


def table_from_records(
    records: Iterable[Record],
    *,
    name: str,
    dialect: Dialect,
    usual_mark: str | None,
    notes: list[str],
    typed: Collection[str] = (),
    at_once: Callable[[int, int], Body | None] = lambda line, width: None,
) -> Table:
    """`usual_mark` is the decimal mark where the cells prove none. Adds to `notes`.

    `typed` are cells that were stored as numbers. They prove nothing about those stored as text.
    `at_once` is a quicker way to the records from a line on, if all have this width.
    """
    empty: list[int] = []
    rows = _not_empty(records, name, empty)
    opening = list(islice(rows, _OPENING_ROWS))
    if not opening:
        raise InputError(f"{name} is empty. Export it again.")
    top, header = opening[0].line, dialect.header is not False
    if (at := dialect.titles) is None:
        at = _find_header(opening) if header else _find_first_row(opening)
    if at >= len(opening):
        raise InputError(f"{name} has no rows below its titles. Export it again.")
    model, opening = opening[at], opening[at + header :]
    if dialect.header is None:
        _check_header(model, opening, name, notes)
    if at:
        notes.append(
            f"{name}: took row {model.line} as the {'header' if header else 'first row'}, "
            f"and skipped {counted(at, 'line')} of text above it."
        )
    if not header:
        usual = max(len(model.cells), median_high(len(record.cells) for record in opening))
        model = next(record for record in opening if len(record.cells) == usual)
    names = [clean(cell) if header else "" for cell in model.cells]
    if not opening:
        raise InputError(f"{name} has a header but no rows. Export it again.")
    _check_first_row(opening, name)

    if body := at_once(opening[0].line, len(names)):
        body = _without_empty_rows(body, empty)
    else:
        body = _one_by_one(chain(opening, rows), model, name, notes, pads=dialect.delimiter != " ")
    lines, columns = body
    check_extent(name, len(lines), 1)
    if skipped := np.count_nonzero((top < (blank := np.array(empty))) & (blank < lines[-1])):
        notes.append(f"{name}: skipped {counted(int(skipped), 'empty row')}.")
    if header and not all(map(_is_number, model.cells)) and len(again := body.rows_like(names)):
        raise InputError(f"{name}, row {lines[again[0]]} repeats the header. Delete it.")
    _check_last_row(columns, int(lines[-1]), name)
    # A delimiter at the end of each line leaves a column with neither name nor values.
    while not names[-1] and columns[-1].texts.equal("").all() and len(names) > 1:
        del names[-1], columns[-1]
    marks = decimal_marks([column.proof(typed) for column in columns], usual=usual_mark)
    if "," in marks:
        notes.append(f"{name}: read commas in numbers as decimal marks.")
    unnamed = "unnamed {}" if header else "{}"
    return Table(
        name,
        tuple(given or unnamed.format(i) for i, given in enumerate(names, start=1)),
        tuple(
            Written(c.texts, c.codes, mark, _fault(c, lines))
            for c, mark in zip(columns, marks, strict=True)
        ),
        lines,
        tuple(notes),
        replace(dialect, header=header, titles=at),
    )


def _fault(column: Written, lines: NDArray[np.int64]) -> tuple[int, str] | None:
    """The first cell with a spreadsheet's error, which must not pass for a level."""
    if column.texts.has("#"):
        for row, code in column.first_rows(column.texts.among(_BROKEN)):
            return int(lines[row]), _BROKEN[column.texts[code]]
    return None


def _not_empty(records: Iterable[Record], name: str, empty: list[int]) -> Iterator[Record]:
    """Adds the lines of the others to `empty`."""
    for record in records:
        if len(record.cells) > MAX_COLUMNS:
            raise InputError(
                f"{name}, row {record.line} is over the limit of {MAX_COLUMNS:,} columns."
            )
        if any(map(clean, record.cells)):
            yield record
        else:
            empty.append(record.line)


def _without_empty_rows(body: Body, empty: list[int]) -> Body:
    """`empty` gets their lines, in place of those that it has for the body."""
    blank = body.rows_like([""] * len(body.columns))
    empty[:] = [line for line in empty if line < body.lines[0]] + body.lines[blank].tolist()
    if not len(blank):
        return body
    kept = np.delete(np.arange(len(body.lines)), blank)
    return Body(body.lines[kept], [column[kept] for column in body.columns])


def _filled(record: Record) -> list[int]:
    return [position for position, cell in enumerate(record.cells) if cell.strip()]


def _is_number(cell: str) -> bool:
    return bool(readings(cell.strip(), None))


def _has_number(record: Record) -> bool:
    return any(map(_is_number, record.cells))


def _above_numbers(record: Record, below: Sequence[Record]) -> list[str]:
    """The record's cells that are not missing, in the columns where numbers follow."""
    numeric = {i for row in below[:10] for i, cell in enumerate(row.cells) if _is_number(cell)}
    cells = (clean(cell) for i, cell in enumerate(record.cells) if i in numeric)
    return [cell for cell in cells if not is_missing_number(cell)]


def _find_header(opening: Sequence[Record]) -> int:
    """The index of the first row that names the columns in use. Titles and details do not."""
    filled = [set(_filled(record)) for record in opening]
    # Rows may leave out their last cells, so the longest in the second half counts too.
    longest = max(max(positions, default=0) for positions in filled[len(filled) // 2 :]) + 1
    width = max(median_high(len(record.cells) for record in opening), longest)
    uses = Counter(position for positions in filled for position in positions)
    # The first column may be an index, which often has no name.
    in_use = {position for position, used in uses.items() if 2 * used > len(opening)} - {0}
    usual = median_high(map(len, filled))
    full = [i for i, positions in enumerate(filled) if 2 * len(positions) > usual]
    exact = next((i for i in full if in_use <= filled[i] and max(filled[i]) < width), full[0])
    # A header that lacks a name must not give way to the first row of data.
    is_words_above_numbers = not _has_number(opening[exact]) and any(
        map(_has_number, opening[exact + 1 :])
    )
    return exact if is_words_above_numbers else full[0]


def _find_first_row(opening: Sequence[Record]) -> int:
    """The index of the first that is no title, where there is no header."""
    width = median_high(len(record.cells) for record in opening)
    usual = median_high(len(_filled(record)) for record in opening)

    def is_title(record: Record, below: Sequence[Record]) -> bool:
        text, filled = record.cells[0].strip(), _filled(record)
        if not text or _is_number(text) or any(text == row.cells[0].strip() for row in below):
            return False
        words = not all(map(_is_number, _above_numbers(record, below)))
        if len(record.cells) != width:
            return words or len(filled) == 1
        return filled == [0] and usual > 1 and (words or " " in text)

    for at in range(len(opening) - 1):
        if not is_title(opening[at], opening[at + 1 :]):
            return at
    return len(opening) - 1


def _check_header(header: Record, below: Sequence[Record], name: str, notes: list[str]) -> None:
    """Refuse to lose a row of data by taking it for the names."""
    values = [read_number(cell) for cell in _above_numbers(header, below)]
    numbers = [value for value in values if value is not None]
    if not numbers or len(numbers) < len(values):
        return
    # Names can be numbers too: 0, 1, 2 from pandas, or years, or wavelengths.
    steps = np.diff(numbers)
    counts = [*map(clean, header.cells)] == [*map(str, range(max(len(header.cells), 2)))]
    if (
        counts
        or (len(steps) >= 1 and (steps == 1).all())
        or (len(steps) >= 7 and (steps > 0).all())
    ):
        notes.append(f"{name}: took row {header.line} as the header, though it holds numbers.")
        return
    raise InputError(
        f"{name}, row {header.line} looks like data, not like column names. Add a row of names, "
        "or if these are the names, save the table as Parquet. On the command line or in Python, "
        "you can say instead that it is the header (--header, header=True), or that there is none "
        "(--no-header, header=False)."
    )


def _check_first_row(rows: Sequence[Record], name: str) -> None:
    if re.fullmatch(r"[-–—=:\s]+", "".join(rows[0].cells)):
        raise InputError(f"{name}, row {rows[0].line} holds only dashes. Delete it.")
    words = _above_numbers(rows[0], rows[1:])
    if len(words) > 1 and not any(map(_is_number, words)):
        raise InputError(
            f"{name}, row {rows[0].line} has words above columns of numbers ({listed(words, 3)}), "
            "like units or a second header. Keep one row of names, and delete the other."
        )


def _check_last_row(columns: Sequence[Written], line: int, name: str) -> None:
    """A spreadsheet's totals would pass for a row, with the sum of the labels as its class."""
    for column in columns:
        if text := column.texts[int(column.codes[-1])]:
            if _TOTAL.fullmatch(text) and column.uses[column.texts.equal(text)].sum() == 1:
                raise InputError(
                    f"{name}, row {line} starts with {quoted(text)}, like a row of totals. "
                    "Delete it."
                )
            return


def _one_by_one(
    records: Iterable[Record], model: Record, name: str, notes: list[str], *, pads: bool
) -> Body:
    """No row may be longer than `model`. With `pads`, one may leave out its last cells.

    Between spaces an empty cell leaves no trace, so any cell of a short row could be the gap.
    """
    width, short = len(model.cells), []
    whole = width - (not model.cells[-1].strip())  # a delimiter may end the model's line
    # Each column numbers its texts as they first appear.
    seen: list[dict[str, int]] = [defaultdict(count().__next__) for _ in range(width)]
    codes, lines = array("i"), []
    for line, cells in records:
        if len(cells) != width:
            if (len(cells) < whole and not pads) or any(map(clean, cells[width:])):
                raise InputError(
                    f"{name}, row {line} has {counted(len(cells), 'cell')}, but row {model.line} "
                    f"has {width}. Give every row one cell for each column, and put quotes "
                    f"around a cell that holds the delimiter. It starts with {quoted(cells[0])}."
                )
            if len(cells) < whole:
                short.append(line)
                check_extent(name, len(short), width)
            cells = (cells + [""] * width)[:width]
        codes.extend(map(getitem, seen, cells))
        lines.append(line)
    if short:
        notes.append(
            f"{name}: {counted(len(short), 'row')} had too few cells, first row {short[0]}. "
            "The last cells counted as empty."
        )
    by_column = np.frombuffer(codes, dtype=np.int32).reshape(-1, width).T.copy()
    columns = [Written(Texts.of(s).cleaned(), c) for s, c in zip(seen, by_column, strict=True)]
    return Body(np.array(lines, np.int64), columns)
