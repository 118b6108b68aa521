"""The loader for CSV and its kin: finds the delimiter and splits the text into rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from fedworth.errors import InputError
from fedworth.tables.cells.numerals import readings
from fedworth.tables.formats.grid import Record, table_from_records
from fedworth.tables.limits import MAX_LINE_LENGTH, MAX_LINES
from fedworth.tables.table import Table

# In order of preference: a cell is less likely to hold a tab than a comma or a space.
_DELIMITERS = "\t;,| "
_SAMPLE_LINES = 100
_SAMPLE_CHARACTERS = 2 * MAX_LINE_LENGTH


def load_delimited(lines: list[str], name: str, header: bool, notes: list[str]) -> Table:
    if declared := re.fullmatch(r'"?sep=([^\w"])"?', lines[0], re.IGNORECASE):  # Excel's hint
        delimiter, lines[0] = declared[1], ""
    else:
        sample = _sample(lines)
        delimiter = max(_DELIMITERS, key=lambda delimiter: _fit(sample, delimiter))
    return table_from_records(
        _records(lines, delimiter, name, notes),
        name=name,
        header=header,
        # Spreadsheets turn to semicolons just where 1.234 is over a thousand.
        usual_mark=None if delimiter == ";" else ".",
        notes=notes,
    )


def split_lines(text: str, name: str) -> list[str]:
    text = text.rstrip("\n\x1a")
    if text.count("\n") >= MAX_LINES:
        raise InputError(f"{name} is over the limit of {MAX_LINES:,} lines. Use fewer rows.")
    lines = text.split("\n")
    if len(longest := max(lines, key=len)) > MAX_LINE_LENGTH:
        raise InputError(
            f"{name}, row {lines.index(longest) + 1} is over the limit of "
            f"{MAX_LINE_LENGTH:,} characters. Use fewer columns."
        )
    if lines[0].startswith("```") and lines[-1].strip() == "```":  # pasted from Markdown
        lines[0] = lines[-1] = ""
    return lines


def _sample(lines: list[str]) -> list[str]:
    sample, size = [], 0
    for line in islice(filter(str.strip, lines), _SAMPLE_LINES):
        size += len(line)
        if size > _SAMPLE_CHARACTERS:
            break
        sample.append(line)
    return sample


def _fit(sample: list[str], delimiter: str) -> tuple[int, float]:
    """How many rows the delimiter cuts to one width, then how many of the cells are numbers.

    Ours, because libraries misread files that must be read: title lines and decimal commas mislead
    `csv.Sniffer`, and padded quotes and decimal commas between spaces mislead CleverCSV.
    """
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(csv.reader(_prepared(sample, delimiter), **_dialect(delimiter)))
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0, 0.0
    width, agreeing = widths.most_common(1)[0]
    cells = [cell for row in rows[-10:] if len(row) == width for cell in row[:100]]
    numbers = sum(bool(readings(cell.strip(), None)) for cell in cells)
    return agreeing, numbers / max(len(cells), 1)


def _dialect(delimiter: str) -> dict[str, Any]:
    return {"delimiter": delimiter, "skipinitialspace": True}


def _prepared(lines: Iterable[str], delimiter: str) -> Iterator[str]:
    """The lines without the padding that a strict reader would trip over."""
    after_quote = re.compile(rf'" +(?={re.escape(delimiter)}|$)')
    for line in lines:
        if delimiter == " ":
            yield line.replace("\t", " ").strip() + "\n"
        else:
            yield (after_quote.sub('"', line) if '" ' in line else line) + "\n"


def _records(lines: list[str], delimiter: str, name: str, notes: list[str]) -> Iterator[Record]:
    # Strict, or a quote that is never closed would swallow the rows after it.
    reader = csv.reader(_prepared(lines, delimiter), strict=True, **_dialect(delimiter))
    line, noted = 1, False
    try:
        for cells in reader:
            if reader.line_num > line and not noted:
                noted = True
                notes.append(
                    f"{name}: lines {line} to {reader.line_num} were read as one row, "
                    "because a cell in quotes runs across them."
                )
            yield Record(line, cells)
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{name}, row {line}: a quote is out of place or never closed, or a cell is too "
            'long. A cell that holds a quote is written like "5"" disk".'
        ) from None
