"""The rows of delimited text through Arrow, where it must split them as the `csv` module would.

That is where every row is one line of the same width, with quotes only around whole cells. Arrow
gives no line numbers and passes over a misplaced quote, so any other text is left to `csv`.
"""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from fedworth.tables.cells.texts import Texts
from fedworth.tables.formats.grid import Body
from fedworth.tables.table import Written

_SAMPLE, _BLOCK = 2**19, 2**22  # bytes
_CODED = pa.dictionary(pa.int32(), pa.large_string())


def split_regular(content: bytes, start: int, line: int, width: int, delimiter: str) -> Body | None:
    """The rows from `line`, at the byte `start`, to the end. None unless they are regular."""
    rows = pa.py_buffer(content)[start:]
    if content.find(b'"', start) >= 0 and not _quotes_are_plain(rows, delimiter):
        return None
    try:
        sampled = content.find(b"\n", start + _SAMPLE) + 1 or len(content)
        sample = _read(rows[: sampled - start], delimiter, [_CODED] * width)
        # Numbering the texts of a column is slow, and gains nothing, where few repeat.
        varied = [len(column.chunk(0).dictionary) > 0.9 * len(column) for column in sample]
        types = [pa.large_string() if each else _CODED for each in varied]
        columns = sample if sampled == len(content) else _read(rows, delimiter, types)
    except pa.ArrowInvalid:
        return None
    lines = np.arange(line, line + len(columns[0]))
    # One by one, so that each column's memory serves the next.
    return Body(lines, [_written(columns.pop(0)) for _ in range(width)])


def _read(rows: pa.Buffer, delimiter: str, types: list[Any]) -> list[Any]:
    named = {str(at): kind for at, kind in enumerate(types)}
    table = csv.read_csv(
        pa.BufferReader(rows),
        csv.ReadOptions(use_threads=False, block_size=_BLOCK, column_names=list(named)),
        csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
        csv.ConvertOptions(check_utf8=False, column_types=named),
    )
    return list(table.columns)


def _written(column: Any) -> Written:
    if column.type != _CODED:
        codes = np.arange(len(column), dtype=np.int32)
        return Written(Texts(column.combine_chunks()).cleaned(), codes)
    coded = column.unify_dictionaries().combine_chunks()
    return Written(Texts(coded.dictionary).cleaned(), coded.indices.to_numpy())


def _quotes_are_plain(rows: pa.Buffer, delimiter: str) -> bool:
    ends = re.escape(delimiter) + r"\n"
    cells = rf'^(?:(?:"(?:[^"\n]|"")*"|[^"{ends}]*)[{ends}])*$'
    offsets = pa.py_buffer(np.array([0, len(rows)], np.int64))
    whole = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, rows])
    return bool(pc.match_substring_regex(whole, cells)[0].as_py())
