"""The loader for CSV and its kin: finds the delimiter and splits the text into rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from fedworth.errors import InputError
from fedworth.tables.cells.numerals import readings
from fedworth.tables.formats.grid import Body, Record, table_from_records
from fedworth.tables.formats.regular import split_regular
from fedworth.tables.limits import MAX_LINE_LENGTH, MAX_LINES
from fedworth.tables.table import Table

# In order of preference: a cell is less likely to hold a tab than a comma or a space.
_DELIMITERS = "\t;,| "
_SAMPLE_LINES = 100
_SAMPLE_CHARACTERS = 2 * MAX_LINE_LENGTH


def load_delimited(content: bytes, name: str, header: bool, notes: list[str]) -> Table:
    """`content` is from `to_utf8`."""
    content = _checked_lines(content, name)
    first = next(_lines(content))
    if declared := re.fullmatch(r'"?sep=([^\w"])"?', first, re.IGNORECASE):  # Excel's hint
        delimiter, content = declared[1], content[len(first.encode()) :]
    else:
        sample = _sample(_lines(content))
        delimiter = max(_DELIMITERS, key=lambda delimiter: _fit(sample, delimiter))
    return table_from_records(
        _records(_lines(content), delimiter, name, notes),
        name=name,
        header=header,
        # Spreadsheets turn to semicolons just where 1.234 is over a thousand.
        usual_mark=None if delimiter == ";" else ".",
        notes=notes,
        at_once=partial(_at_once, content, delimiter),
    )


def _checked_lines(content: bytes, name: str) -> bytes:
    """Within the limits, and with every line ended."""
    if not content.endswith(b"\n") or content.endswith((b"\n\n", b"\x1a\n")):
        content = content.rstrip(b"\n\x1a") + b"\n"
    if content.count(b"\n") > MAX_LINES + 1:  # and a header
        raise InputError(f"{name} is over the limit of {MAX_LINES:,} lines. Use fewer rows.")
    for start, end in _long_lines(content, MAX_LINE_LENGTH):
        if len(content[start:end].decode()) > MAX_LINE_LENGTH:
            row = content.count(b"\n", 0, start) + 1
            raise InputError(
                f"{name}, row {row} is over the limit of {MAX_LINE_LENGTH:,} characters. "
                "Use fewer columns."
            )
    last = content.rfind(b"\n", 0, -1) + 1
    if content.startswith(b"```") and content[last:].strip() == b"```":  # pasted from Markdown
        return b"\n" + content[content.index(b"\n") + 1 : last]
    return content


def _long_lines(content: bytes, most: int) -> Iterator[tuple[int, int]]:
    """Where the lines of more than `most` bytes start and end."""
    start = 0
    while start < len(content):
        if (end := content.rfind(b"\n", start, start + most + 1)) < 0:
            yield start, (end := content.index(b"\n", start))
        start = end + 1


def _lines(content: bytes) -> Iterator[str]:
    return (line[:-1].decode() for line in io.BytesIO(content))


def _at_once(content: bytes, delimiter: str, line: int, width: int) -> Body | None:
    if delimiter not in "\t;,|" or any(_long_lines(content, csv.field_size_limit())):
        return None
    start = sum(map(len, islice(io.BytesIO(content), line - 1)))
    return split_regular(content, start, line, width, delimiter)


def _sample(lines: Iterable[str]) -> list[str]:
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


def _records(lines: Iterable[str], delimiter: str, name: str, notes: list[str]) -> Iterator[Record]:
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
