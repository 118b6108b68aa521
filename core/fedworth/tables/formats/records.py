"""The loader for JSON: an object for each row, one after another or in one array.

The standard library parses each row. pyarrow's reader refuses an array, a long id, and a column
with both numbers and text such as "NA", and it gives no line numbers.
"""

import json
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from statistics import mode
from typing import Any

import numpy as np

from fedworth.errors import InputError
from fedworth.tables.cells.numerals import written
from fedworth.tables.cells.spelling import clean, quoted
from fedworth.tables.cells.texts import Texts
from fedworth.tables.limits import MAX_CELLS, MAX_LINE_LENGTH, MAX_LINES, check_extent
from fedworth.tables.table import Table, Written

# Comment lines and Markdown's fences cannot be rows, so they count as space between rows.
_SPACE = re.compile(r"(?:\s++|(?:#|//|```)[^\r\n]*+)*+")
_START = re.compile(_SPACE.pattern + r"""(?:(?:\[\s*)?\{\s*["'}]|\[\s*\[|\[\s*\]\s*$)""")
_REMEDY = 'Write one object for each row, like {"age": 63, "ill": "yes"}.'
_NESTED = (
    "the value is a list or an object. Give each cell one number, date or text, "
    "or ignore the column (--ignore)."
)


@dataclass
class _Column:
    """Sparse, since a row may leave a key out. The first text is that of a missing cell."""

    texts: dict[str, int] = field(default_factory=lambda: {"": 0})
    rows: "array[int]" = field(default_factory=lambda: array("i"))
    codes: "array[int]" = field(default_factory=lambda: array("i"))
    fault: tuple[int, str] | None = None

    def cells(self, length: int, typed: set[str]) -> Written:
        codes = np.zeros(length, np.int32)
        codes[np.asarray(self.rows)] = self.codes
        cells = Written(Texts.of(self.texts).cleaned(), codes)
        return replace(cells.with_proven_mark(typed), fault=self.fault)


def looks_like_json(text: str) -> bool:
    return bool(_START.match(text))


def load_json(text: str, name: str, notes: list[str]) -> Table:
    """A row's number is its line, or in an array its position."""
    # Counted first, since a parsed list or object takes far more memory than its text.
    if text.count("\n{") > MAX_LINES or text.count("{") + text.count("[") > 2 * MAX_LINES:
        raise InputError(f"{name} is over the limit of {MAX_LINES:,} rows. Use fewer rows.")
    if text.count(",") > MAX_CELLS:
        raise InputError(f"{name} is over the limit of {MAX_CELLS:,} cells. Use less data.")
    columns: dict[str, _Column] = defaultdict(_Column)
    lines: list[int] = []
    typed: set[str] = set()
    for row, (line, record) in enumerate(_objects(text, name)):
        lines.append(line)
        for key, value in record.items():
            column = columns[key]
            if isinstance(value, float):
                typed.add(value := written(value))
            elif isinstance(value, dict | list):
                column.fault, value = column.fault or (line, _NESTED), ""
            elif not isinstance(value, str):
                value = "" if value is None else str(value)
            column.rows.append(row)
            column.codes.append(column.texts.setdefault(value, len(column.texts)))
        check_extent(name, len(lines), len(columns))
    if not any(column.fault is None for column in columns.values()):
        raise InputError(f"{name} has no rows of plain values. {_REMEDY}")
    cells = tuple(column.cells(len(lines), typed) for column in columns.values())
    return Table(name, tuple(map(clean, columns)), cells, np.array(lines), tuple(notes))


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Raises `KeyError` with a key that is repeated."""
    if len(record := dict(pairs)) < len(pairs):
        raise KeyError(mode(key for key, _ in pairs))
    return record


def _objects(text: str, name: str) -> Iterator[tuple[int, dict[str, Any]]]:
    # Whole numbers stay text, so that long ids stay distinct.
    decoder = json.JSONDecoder(object_pairs_hook=_unique, parse_int=str)

    def skip(start: int) -> int:
        return _SPACE.match(text, start).end()  # type: ignore[union-attr]

    at, end = skip(0), len(text.rstrip("\x1a` \t\r\n"))
    if in_array := text.startswith("[", at):
        if text[end - 1] != "]":
            raise InputError(f"{name} starts a JSON array and does not end it. Export it again.")
        at, end = skip(at + 1), end - 1
    line, counted_to = 0 if in_array else 1, 0
    # The decoder sees a window of the text, so that one endless row is never parsed.
    start, window = 0, text[: 2 * MAX_LINE_LENGTH]
    while at < end:
        if at - start > MAX_LINE_LENGTH:
            start, window = at, text[at : at + 2 * MAX_LINE_LENGTH]
        line += 1 if in_array else text.count("\n", counted_to, at)
        counted_to = at
        try:
            record, stop = decoder.raw_decode(window, at - start)
        except KeyError as error:
            raise InputError(
                f"{name}, row {line} has the key {quoted(error.args[0])} twice. Keep one."
            ) from None
        except RecursionError:
            raise InputError(f"{name}, row {line} is nested too deeply. {_REMEDY}") from None
        except json.JSONDecodeError as error:
            # In a row that is too long, the fault may be only the window's end.
            stop = len(window) if error.msg.startswith("Unterminated") else error.pos
            if start + stop - at <= MAX_LINE_LENGTH:
                fault = json.JSONDecodeError(error.msg, text, start + error.pos)
                raise InputError(
                    f"{name}, row {line} is not valid JSON. {fault.msg}: line {fault.lineno}, "
                    f"column {fault.colno}. Look there, and just before, for a stray or missing "
                    f"comma, quote or bracket. {_REMEDY}"
                ) from None
        if start + stop - at > MAX_LINE_LENGTH:
            raise InputError(
                f"{name}, row {line} is over the limit of {MAX_LINE_LENGTH:,} characters. {_REMEDY}"
            )
        if not isinstance(record, dict):
            raise InputError(f"{name}, row {line} is not an object. {_REMEDY}")
        yield line, record
        if text.startswith(",", at := skip(start + stop)):
            at = skip(at + 1)
