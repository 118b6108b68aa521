"""Tables from data that is already in memory."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fedworth.errors import InputError
from fedworth.tables.cells.spelling import clean, fold, quoted
from fedworth.tables.formats.npz import images_from
from fedworth.tables.frames import columns_of
from fedworth.tables.limits import MAX_COLUMNS
from fedworth.tables.sparse import is_sparse, matrix_from
from fedworth.tables.table import Cells, Table, Written, cells_from

_CODED = ("str", "large_string", "category", "boolean", "datetime64")
_NO_CELLS = "it is a sparse matrix, where single values are needed. Give a dense array."


def table_from(data: object, *, name: str) -> Table:
    """A table from a frame of any library, a mapping of columns or a 2-D array.

    An array's columns are named "1", "2", …, and rows are always counted from 1. An array of
    three or four axes, alone or in a mapping, holds images. A SciPy sparse matrix is one column,
    which is named "x" if it comes alone.
    """
    named = _named_columns(data, name)
    matrices = {
        fold(str(key)): matrix_from(values, name, str(key))
        for key, values in named
        if is_sparse(values)
    }
    named = [(k, np.zeros(v.shape[0]) if is_sparse(v) else v) for k, v in named]
    if any(_holds_images(values) for _, values in named):
        return images_from({str(key): _stacked(values, name) for key, values in named}, name)
    if not 0 < len(named) <= MAX_COLUMNS:
        raise InputError(f"{name} has {len(named):,} columns. It needs 1 to {MAX_COLUMNS:,}.")
    columns = tuple(clean(str(column)) for column, _ in named)
    arrays = [values if _is_coded(values) else _array(values) for _, values in named]
    for column, array in zip(columns, arrays, strict=True):
        if array.ndim != 1:
            raise InputError(f"{name}: column {quoted(column)} must hold one value for each row.")
        if len(array) != len(arrays[0]):
            raise InputError(
                f"{name}: column {quoted(column)} has {len(array):,} rows, "
                f"but {quoted(columns[0])} has {len(arrays[0]):,}."
            )
    if len(arrays[0]) == 0:
        raise InputError(f"{name} has no rows.")
    cells = tuple(
        Written.unusable(len(array), _NO_CELLS) if fold(column) in matrices else _cells(array)
        for column, array in zip(columns, arrays, strict=True)
    )
    return Table(name, columns, cells, np.arange(1, len(arrays[0]) + 1), matrices=matrices)


def _is_coded(values: Any) -> bool:
    """Whether it is a pandas column that NumPy would hold as an object for each cell."""
    kind = str(getattr(values, "dtype", ""))
    return hasattr(values, "factorize") and kind.startswith(_CODED)


def _cells(values: Any) -> Cells:
    if not _is_coded(values):
        return cells_from(values)
    codes, distinct = values.factorize(use_na_sentinel=False)
    return cells_from(np.asarray(distinct))[codes]


def _named_columns(data: Any, name: str) -> list[tuple[object, Any]]:
    if is_sparse(data):
        return [("x", data)]
    if isinstance(data, Mapping):
        return list(data.items())
    if (columns := columns_of(data)) is not None:
        return columns
    if isinstance(data, list | tuple) and _are_tables(data):
        raise InputError(
            f"{name} must be one table, not a list or a pair. Join frames first, and give rows "
            'and labels as {"x": rows, "y": labels}.'
        )
    if _holds_images(data):
        return [("x", data)]
    array = _array(data)
    if array.ndim != 2:
        raise InputError(
            f"{name} must be a DataFrame, a mapping of columns, a 2-D array of rows, or images."
        )
    return list(enumerate(array.T, start=1))


def _are_tables(parts: Sequence[Any]) -> bool:
    """Frames, or scikit-learn's pair of a matrix and its labels. Both look like images."""
    is_pair = len(parts) == 2 and [getattr(part, "ndim", 1) for part in parts] == [2, 1]
    return is_pair or any(hasattr(part, "columns") for part in parts[:1])


def _holds_images(values: Any) -> bool:
    if isinstance(values, list | tuple):
        return bool(values) and getattr(values[0], "ndim", 0) >= 2
    return getattr(values, "ndim", 0) >= 3


def _stacked(values: Any, name: str) -> np.ndarray:
    if not _holds_images(values):
        return _array(values)
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError(f"{name} has images of different sizes. Scale them to one.") from None


def _array(values: Any) -> np.ndarray:
    # Left to itself, NumPy would round a list's long integers to fit them beside its floats.
    return np.asarray(values, dtype=None if hasattr(values, "dtype") else object)
