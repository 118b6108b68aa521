"""Features that are mostly zeros, and are never held in full: hashed text, and SciPy's matrices."""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fedworth.errors import InputError
from fedworth.tables.cells.spelling import quoted
from fedworth.tables.limits import MAX_MAGNITUDE, check_nonzeros

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def is_sparse(values: object) -> bool:
    """Going by an attribute spares the import of SciPy."""
    return hasattr(values, "tocsr")


def matrix_from(values: Any, name: str, column: str) -> "csr_array":
    """A copy in float64, with each entry stored once and in order. NaN is missing, and so 0."""
    from scipy.sparse import csr_array

    what = f"{name}: the sparse matrix {quoted(column)}"
    if values.ndim != 2 or values.dtype.kind not in "biuf" or not values.shape[1]:
        raise InputError(f"{what} must hold real numbers, in rows and columns.")
    check_nonzeros(name, values.nnz)
    matrix = csr_array(values.tocsr(), dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    matrix.data[np.isnan(matrix.data)] = 0
    matrix.eliminate_zeros()
    if (huge := np.abs(matrix.data) > MAX_MAGNITUDE).any():
        row = matrix.indptr.searchsorted(huge.argmax(), "right")
        raise InputError(
            f"{what}, row {row}: a number is infinite or beyond ±{MAX_MAGNITUDE:g}. Correct it."
        )
    return matrix


def from_parts(parts: Sequence[NDArray[Any]], shape: tuple[int, int]) -> "csr_array":
    """From a matrix's `data`, `indices` and `indptr`."""
    from scipy.sparse import csr_array

    data, indices, ends = parts
    return csr_array((data, indices, ends), shape, copy=True)


def stacked(parts: "list[csr_array | None]") -> "csr_array | None":
    """One below the other. All are None where the rows have no such features."""
    if not (present := [part for part in parts if part is not None]):
        return None
    from scipy.sparse import csr_array, vstack

    return csr_array(vstack(present, format="csr"))


def side_by_side(*parts: Any) -> "csr_array":
    """Of sparse and dense parts. Each row's entries are in order."""
    from scipy.sparse import csr_array, hstack

    return csr_array(hstack([csr_array(part) for part in parts], format="csr")).sorted_indices()


def row_hashes(matrix: "csr_array") -> Iterator[bytes]:
    """A SHA-256 of each row, whose entries must be in order."""
    entries = np.empty(matrix.nnz, [("at", "<u4"), ("value", "<f8")])
    entries["at"], entries["value"] = matrix.indices, matrix.data
    for first, end in pairwise(matrix.indptr.tolist()):
        yield hashlib.sha256(entries[first:end].tobytes()).digest()


def fingerprints(matrix: "csr_array") -> NDArray[np.float64]:
    """A whole number for each row, which equal rows share. NaN for a row of zeros."""
    numbers = [int.from_bytes(each[:6]) for each in row_hashes(matrix.sorted_indices())]
    return np.where(np.diff(matrix.indptr) > 0, np.array(numbers, np.float64), np.nan)
