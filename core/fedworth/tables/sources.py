"""A table from whatever a Python caller gives: a path, or data in memory."""

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias, Unpack

import numpy as np

from fedworth.errors import InputError
from fedworth.files import FileOptions
from fedworth.tables.cells.spelling import listed
from fedworth.tables.dialect import Dialect
from fedworth.tables.frames import columns_of
from fedworth.tables.images import Size
from fedworth.tables.memory import table_from
from fedworth.tables.reading import read_table
from fedworth.tables.sparse import is_sparse
from fedworth.tables.table import Table

Source: TypeAlias = Any
"""A file's or a folder's path, a frame of any library, or a mapping of columns or of arrays."""


def as_table(
    source: Source, name: str, image_size: Size | None = None, **options: Unpack[FileOptions]
) -> Table:
    if isinstance(source, str | os.PathLike):
        return read_table(Path(source), image_size=image_size, **options)
    Dialect(**options)  # checks their types, though only a file needs them
    is_mapping = isinstance(source, Mapping) and not is_sparse(source)
    return table_from(_spread(source, name) if is_mapping else source, name=name)


def _spread(arrays: Mapping[Any, Any], name: str) -> Mapping[Any, Any]:
    """A matrix `x` gives the columns x1, x2, …, as in an .npz file. A DataFrame gives its own."""
    axes = {key: _axes(values) for key, values in arrays.items()}
    if max(axes.values(), default=0) != 2:
        return arrays
    columns: list[tuple[Any, Any]] = []
    for key, values in arrays.items():
        if (own := columns_of(values)) is not None:
            columns += own
            continue
        if is_sparse(values):
            columns.append((key, values))
            continue
        array = np.asarray(values, dtype=None if hasattr(values, "dtype") else object)
        if array.ndim != axes[key]:
            raise InputError(f"{name}: {key!r} must be a dense array, with rows of one length.")
        if array.ndim < 2 or array.shape[1] == 1:
            columns.append((key, array[:, 0] if array.ndim == 2 else values))
        else:
            columns += ((f"{key}{number}", each) for number, each in enumerate(array.T, 1))
    if twice := [str(key) for key, count in Counter(k for k, _ in columns).items() if count > 1]:
        raise InputError(
            f"{name} has several columns named {listed(twice)}. A mapping's parts are joined side "
            "by side, so rename one. To value several owners' tables, give a list of them."
        )
    return dict(columns)


def _axes(values: Any) -> int:
    if isinstance(values, list | tuple):
        return 1 + (_axes(values[0]) if values else 0)
    return int(getattr(values, "ndim", 2 if hasattr(values, "columns") else 0))
