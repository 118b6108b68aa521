"""A frame of any library that Narwhals knows, such as pandas, Polars, Arrow or DuckDB."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from fedworth.errors import InputError

if TYPE_CHECKING:
    from narwhals.stable.v2 import DataFrame


def as_frame(data: Any) -> "DataFrame[Any] | None":
    """None, if it is no frame. A lazy one is computed, each time.

    Of pandas columns with one name it has the first. Its table refuses any use of them.
    """
    if isinstance(data, str | Mapping | list | tuple | np.ndarray):
        return None
    import narwhals.stable.v2 as nw
    from narwhals.exceptions import DuplicateError

    if _is_pandas(data) and data.columns.has_duplicates:
        data = data.loc[:, ~data.columns.duplicated()]
    if hasattr(data, "__arrow_c_array__") and hasattr(data, "schema"):
        import pyarrow as pa

        data = pa.table(data)  # Narwhals does not know a record batch
    try:
        frame: Any = nw.from_native(data, pass_through=True)
    except DuplicateError:
        raise InputError("A frame has two columns of the same name. Rename one.") from None
    if isinstance(frame, nw.LazyFrame):
        return frame.collect()
    return frame if isinstance(frame, nw.DataFrame) else None


def collected(data: Any) -> Any:
    """The data, or of a lazy frame its rows, whose order could differ the next time."""
    frame = None if _is_pandas(data) else as_frame(data)
    return data if frame is None else frame.to_native()


def columns_of(data: Any) -> list[tuple[object, Any]] | None:
    """Each name with its cells, or None if this is no frame."""
    if _is_pandas(data):
        # Its own columns keep their codes, and may have one name twice, which Narwhals refuses.
        return list(data.items())
    if (frame := as_frame(data)) is None:
        return None
    return [(column.name, _cells(column)) for column in frame.iter_columns()]


def _is_pandas(data: object) -> bool:
    return hasattr(type(data), "columns") and hasattr(type(data), "items")


def _cells(column: Any) -> Any:
    kind = column.dtype
    if kind.is_float() or (kind.is_integer() and not column.null_count()):
        return column.to_numpy()
    # As Python's objects, since NumPy has no missing integer, boolean or time with a zone.
    return np.fromiter(column.to_list(), object, len(column))
