"""The loader for CSV and its kin: finds the delimiter and splits the text into rows."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from fedworth.errors import InputError
from fedworth.tables.dialect import Dialect
from fedworth.tables.formats import delimiters
from fedworth.tables.formats.grid import Body, Record, table_from_records
from fedworth.tables.formats.regular import split_regular
from fedworth.tables.limits import MAX_LINE_LENGTH, MAX_LINES
from fedworth.tables.table import Table

_BLOCK = 2**18  # bytes, in which NumPy counts lines far faster than `bytes.count`


def load_delimited(content: bytes, name: str, dialect: Dialect, notes: list[str]) -> Table:
    """`content` is from `to_utf8`."""
    content = _checked_lines(content, name)
    first = next(_lines(content))
    if declared := re.fullmatch(r'"?sep=([^\w"])"?', first, re.IGNORECASE):  # Excel's hint
        delimiter, content = declared[1], content[len(first.encode()) :]
    else:
        delimiter = dialect.delimiter or delimiters.find_delimiter(_lines(content))
    dialect = replace(dialect, delimiter=delimiter)
    return table_from_records(
        _records(_lines(content), delimiter, name, notes, one_line=dialect.fixed),
        name=name,
        dialect=dialect,
        # Spreadsheets turn to semicolons just where 1.234 is over a thousand.
        usual_mark=None if delimiter == ";" else ".",
        notes=notes,
        at_once=partial(_at_once, content, delimiter),
    )


def _checked_lines(content: bytes, name: str) -> bytes:
    """Within the limits, and with every line ended."""
    if not content.endswith(b"\n") or content.endswith((b"\n\n", b"\x1a\n")):
        content = content.rstrip(b"\n\x1a") + b"\n"
    blocks = np.array_split(np.frombuffer(content, np.uint8), 1 + len(content) // _BLOCK)
    if (
        sum(np.count_nonzero(block == ord("\n")) for block in blocks) > MAX_LINES + 1
    ):  # and a header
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


def _records(
    lines: Iterable[str], delimiter: str, name: str, notes: list[str], *, one_line: bool
) -> Iterator[Record]:
    # Strict, or a quote that is never closed would swallow the rows after it.
    reader = delimiters.reader(lines, delimiter, strict=True)
    line, noted = 1, False
    try:
        for cells in reader:
            if reader.line_num > line and one_line:
                raise InputError(
                    f"{name}: a cell in quotes runs across lines {line} to {reader.line_num}, so "
                    "one row could hide others. Put each row on one line, or use Parquet."
                )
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
