"""A table from the arrays of an .npz file: columns, matrices of columns, and record arrays."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedworth.errors import InputError
from fedworth.tables.cells.spelling import clean, fold, listed, quoted
from fedworth.tables.limits import check_extent, too_large
from fedworth.tables.table import Cells, Table, Written, cells_from, widened

Stated = tuple[tuple[int, ...], np.dtype[Any]]
"""An array's shape and type, as its header gives them."""

_NAMES = ("columns", "featurenames")


def check_arrays(stated: Mapping[str, Stated], name: str, most_bytes: int) -> None:
    """From the headers alone, before anything is unpacked."""
    if sum(math.prod(shape) * dtype.itemsize for shape, dtype in stated.values()) > most_bytes:
        raise too_large(f"{name}, unpacked,", most_bytes)
    data = {key: each for key, each in stated.items() if each[0] and fold(key) not in _NAMES}
    lengths = {shape[0] for shape, _ in data.values()}
    if len(lengths) > 1:
        found = ", ".join(f"{quoted(key)} is {shape}" for key, (shape, _) in data.items())
        raise InputError(
            f"{name} has arrays of different lengths: {found}. Give each one entry for each row."
        )
    widths = (math.prod(shape[1:]) * len(dtype.names or "1") for shape, dtype in data.values())
    if not (columns := sum(widths)) or not (rows := lengths.pop()):
        raise InputError(f"{name} has no rows. Save it again.")
    check_extent(name, rows, columns)


def table_from_arrays(arrays: Mapping[str, NDArray[Any]], name: str) -> Table:
    """A matrix `x` gives the columns x1, x2, …, unless an array `columns` names them."""
    names = next((array for key, array in arrays.items() if fold(key) in _NAMES), None)
    data = {key: array for key, array in arrays.items() if array.ndim and fold(key) not in _NAMES}
    matrices = [array.shape[1] for array in data.values() if array.ndim == 2 and array.shape[1] > 1]
    if names is not None and (len(matrices) != 1 or names.shape != (matrices[0],)):
        raise InputError(
            f"{name}: its array of column names needs one matrix, with a column for each name."
        )
    columns = [column for key, array in data.items() for column in _columns(key, array, names)]
    single = [key for key, array in arrays.items() if not array.ndim]
    return Table(
        name,
        tuple(clean(key) for key, _ in columns),
        tuple(_cells(values) for _, values in columns),
        np.arange(1, len(columns[0][1]) + 1),
        (f"{name}: ignored {listed(single)}, for want of one entry a row.",) * bool(single),
    )


def _columns(
    key: str, array: NDArray[Any], names: NDArray[Any] | None
) -> Iterator[tuple[str, NDArray[Any]]]:
    if array.dtype.names:
        yield from ((field, array[field]) for field in array.dtype.names)
    elif array.ndim == 1 or array.shape[1] == 1:
        yield key, array.reshape(-1)
    else:
        numbered = [f"{key}{at + 1}" for at in range(array.shape[1])]
        yield from zip(numbered if names is None else names.astype(str), array.T, strict=True)


def _cells(values: NDArray[Any]) -> Cells:
    if values.ndim > 1 or values.dtype.kind in "cVm":
        problem = "Give each cell one number, date or text, or ignore the column (--ignore)."
        return Written.unusable(len(values), f"it holds nested or unusual values. {problem}")
    return widened(values) if values.dtype.kind == "f" else cells_from(values)
