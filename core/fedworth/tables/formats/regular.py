"""The rows of delimited text through Arrow, where it must split them as the `csv` module would.

That is where every row is one line of the same width, with quotes only around whole cells. Arrow
gives no line numbers and passes over a misplaced quote, so any other text is left to `csv`.
"""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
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
    in_turn = np.arange(len(lines), dtype=np.int32)
    # Memory that is touched for the first time costs as much as the parsing. So each column's
    # serves the next, and what Arrow no longer needs serves NumPy.
    written = [_written(columns.pop(0), in_turn) for _ in range(width)]
    pa.default_memory_pool().release_unused()
    return Body(lines, written)


def _read(rows: pa.Buffer, delimiter: str, types: list[Any]) -> list[Any]:
    named = {str(at): kind for at, kind in enumerate(types)}
    table = csv.read_csv(
        pa.BufferReader(rows),
        csv.ReadOptions(use_threads=False, block_size=_BLOCK, column_names=list(named)),
        csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
        csv.ConvertOptions(check_utf8=False, column_types=named),
    )
    return list(table.columns)


def _written(column: Any, in_turn: NDArray[np.int32]) -> Written:
    if column.type != _CODED:
        return Written(Texts(column).cleaned(), in_turn)
    coded = column.unify_dictionaries().combine_chunks()
    codes = coded.indices.to_numpy().astype(np.min_scalar_type(-len(coded.dictionary)))
    return Written(Texts(coded.dictionary).cleaned(), codes)


def _quotes_are_plain(rows: pa.Buffer, delimiter: str) -> bool:
    ends = re.escape(delimiter) + r"\n"
    cells = rf'^(?:(?:"(?:[^"\n]|"")*"|[^"{ends}]*)[{ends}])*$'
    offsets = pa.py_buffer(np.array([0, len(rows)], np.int64))
    whole = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, rows])
    return bool(pc.match_substring_regex(whole, cells)[0].as_py())
