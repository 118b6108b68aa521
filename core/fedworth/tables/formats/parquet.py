"""The loader for Parquet. Limits are checked from the file's metadata, before any page is read.

pyarrow does the reading, a column at a time. Its `read_table` has no limit on what it unpacks, so
a small file that repeats one long text would fill the memory.
"""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fedworth.errors import InputError
from fedworth.tables.cells.spelling import clean
from fedworth.tables.cells.texts import Texts, strings
from fedworth.tables.limits import check_extent, too_large
from fedworth.tables.table import Cells, Table, Written, widened

_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
_MAX_HELD = 2**30  # bytes, while one column is read
_FLATTEN = "Give each cell one number, date or text, or ignore the column (--ignore)."
_READ = re.compile(
    r"null|bool|u?int\d+|halffloat|float|double|decimal.*|date.*|time.*"
    r"|(large_)?(string|binary)(_view)?|extension<arrow\.uuid>"
)


def load_parquet(content: bytes, name: str, most_bytes: int) -> Table:
    try:
        return _load(content, name, most_bytes)
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError, KeyError):
        raise InputError(
            f"{name} is a damaged, incomplete or encrypted Parquet file. Export it again."
        ) from None


def _load(content: bytes, name: str, most_bytes: int) -> Table:
    file = pq.ParquetFile(pa.BufferReader(content))
    metadata, fields = file.metadata, list(file.schema_arrow)
    rows = metadata.num_rows
    check_extent(name, rows, metadata.num_columns)
    if rows <= 0 or not fields:
        raise InputError(f"{name} has no rows. Export it again.")
    if len({field.name for field in fields}) < len(fields):
        raise InputError(f"{name} has two columns of the same name. Rename one.")
    flat = {field.name for field in fields if _is_read(field.type)}
    unpacked = _stated_size(metadata, name, most_bytes)
    leaves = map(metadata.schema.column, range(metadata.num_columns))
    texts = flat.intersection(
        leaf.path
        for leaf in leaves
        if leaf.physical_type == "BYTE_ARRAY" and leaf.logical_type.type != "DECIMAL"
    )
    # As a dictionary, a long text that fills every row is held once.
    compact, plain = (
        pq.ParquetFile(
            pa.BufferReader(content),
            metadata=metadata,
            read_dictionary=dictionaries,
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
        )
        for dictionaries in (sorted(texts), None)
    )
    cells: list[Cells] = []
    room = most_bytes
    for field in fields:
        if field.name not in flat:
            held = "nested values" if pa.types.is_nested(field.type) else f"the type {field.type}"
            cells.append(Written.unusable(rows, f"it holds {held}. {_FLATTEN}"))
            continue
        try:
            column = _read(compact, field.name, rows, _MAX_HELD, name, most_bytes)
        except (OSError, NotImplementedError):
            if field.name not in texts:
                raise
            # Texts stored by their shared beginnings have no dictionary, and each of them can be
            # as long as the whole stated size.
            step = _MAX_HELD // max(unpacked, 2**16)
            column = _read(plain, field.name, step, room, name, most_bytes)
            room -= column.nbytes
        cells.append(_cells(column))
    names = tuple(
        f"unnamed {at}" if _PANDAS_INDEX.fullmatch(field.name) else clean(field.name)
        for at, field in enumerate(fields, start=1)
    )
    return Table(name, names, tuple(cells), np.arange(1, rows + 1))


def _is_read(kind: Any) -> bool:
    return bool(_READ.fullmatch(str(kind.value_type if pa.types.is_dictionary(kind) else kind)))


def _stated_size(metadata: Any, name: str, most_bytes: int) -> int:
    """By row groups only: asking pyarrow about a damaged column chunk aborts the process."""
    groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
    if sum(abs(group.num_rows) for group in groups) != metadata.num_rows:
        raise ValueError("the row groups do not add up")
    size: int = sum(abs(group.total_byte_size) for group in groups)
    if size > most_bytes:
        raise too_large(f"{name}, unpacked,", most_bytes)
    return size


def _read(file: Any, column: str, step: int, room: int, name: str, most_bytes: int) -> Any:
    """`step` rows at a time, since the pages may hold more than the metadata says."""
    chunks, left = [], file.metadata.num_rows
    for batch in file.iter_batches(step, columns=[column], use_threads=False):
        chunks.append(batch.column(column))
        left, room = left - len(batch), room - chunks[-1].nbytes
        if room < 0:
            raise too_large(f"{name}, unpacked,", most_bytes)
        if left < 0:
            break
    if left:
        raise ValueError("a column is not as long as the metadata says")
    return pa.chunked_array(chunks)


def _cells(column: Any) -> Cells:
    kind = column.type
    if pa.types.is_floating(kind):
        return widened(column.to_numpy())
    if pa.types.is_integer(kind):
        numbers = column.to_numpy().astype(np.float64)
        if not (np.abs(numbers) >= 2**53).any():  # else as text, so that long ids stay distinct
            return np.asarray(numbers)
    if isinstance(kind, pa.BaseExtensionType):
        return Written.of(str(value or "") for value in column.to_pylist())
    if pa.types.is_timestamp(kind):  # stored in UTC, whatever zone it is shown in
        column = column.cast(pa.timestamp(kind.unit))
    if not pa.types.is_dictionary(kind):
        column = column.cast(pa.large_string()).dictionary_encode()
    encoded = column.unify_dictionaries().combine_chunks()
    try:
        texts = encoded.dictionary.cast(pa.large_string())
        texts.validate(full=True)
    except pa.ArrowInvalid:
        return Written.unusable(len(column), f"it holds bytes that are not UTF-8. {_FLATTEN}")
    encoded.validate(full=True)
    codes = encoded.indices.cast(pa.int32()).fill_null(len(texts)).to_numpy()
    cells = Written(Texts(pa.concat_arrays([texts.fill_null(""), strings([""])])).cleaned(), codes)
    return cells if pa.types.is_decimal(kind) else cells.with_proven_mark()
