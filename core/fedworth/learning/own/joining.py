"""Several sources' frames as one, with no cell changed in meaning."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from fedworth.errors import InputError
from fedworth.tables.cells.spelling import quoted

Frame = nw.DataFrame[Any]
Series = nw.Series[Any]


def joined(frames: Sequence[Frame], names: Sequence[Any]) -> Frame:
    """The frames have the same keys, in the order of the user's `names`.

    Raises:
        InputError: A column has types that do not go together.
    """
    levels: dict[str, list[Any]] = {}
    for key, name in zip(frames[0].columns, names, strict=True):
        columns = [frame[key] for frame in frames]
        kinds = [column.dtype for column in columns]
        if any(kind != kinds[0] for kind in kinds):
            # A column with no values has whatever type its library gives to nothing.
            kinds = [column.dtype for column in columns if not _is_empty(column)] or kinds[:1]
            alike = _alike(columns, kinds, str(name))
            frames = [frame.with_columns(each) for frame, each in zip(frames, alike, strict=True)]
        if _has_levels(kinds[0]):
            levels[key] = kinds
    whole = nw.concat(frames)
    lost = [key for key in levels if not _has_levels(whole[key].dtype)]
    return whole.with_columns(*(_as_levels(whole[key], levels[key]) for key in lost))


def _alike(columns: list[Series], kinds: list[Any], name: str) -> list[Series]:
    in_pandas = columns[0].implementation.is_pandas_like()
    common = _common(kinds, in_pandas)
    if common is not None:
        with suppress(Exception):  # each library has kinds of its own
            return [_cast(column, common, in_pandas) for column in columns]
    types = " and ".join(dict.fromkeys(map(str, kinds)))
    raise InputError(
        f"The column {quoted(name)} is of the types {types}. Give it one in all the data."
    )


def _common(kinds: list[Any], in_pandas: bool) -> Any:
    """None, if no cast keeps what the cells mean. `Object` leaves it to pandas."""
    first = kinds[0]
    if in_pandas and any(kind == nw.Object or _has_levels(kind) for kind in kinds):
        return nw.Object()
    if all(kind == first for kind in kinds):
        return first
    if all(kind.is_numeric() or kind == nw.Boolean for kind in kinds):
        return nw.Float64()
    if all(kind.is_temporal() or kind == nw.String for kind in kinds):
        return first
    codes = all(kind.is_integer() or kind == nw.String or _has_levels(kind) for kind in kinds)
    return nw.String() if codes else None


def _cast(column: Series, kind: Any, in_pandas: bool) -> Series:
    if column.dtype == kind:
        return column
    if _is_empty(column):
        if in_pandas and (kind in (nw.Object, nw.Boolean) or kind.is_integer()):
            # NumPy has no missing integer, and would make a missing boolean true.
            return column.cast(nw.Float64)
        nulls: Frame = column.to_frame().with_columns(nw.lit(None, kind).alias(column.name))
        return nulls.get_column(column.name)
    return column if kind == nw.Object else column.cast(kind)


def _as_levels(column: Series, kinds: list[Any]) -> Series:
    """Ordered levels keep their order, if one source lists them all."""
    held = set(column.drop_nulls().unique().to_list())
    whole = (kind for kind in kinds if isinstance(kind, nw.Enum) and held <= set(kind.categories))
    return column.cast(next(whole, nw.Categorical()))


def _has_levels(kind: Any) -> bool:
    return isinstance(kind, nw.Categorical | nw.Enum)


def _is_empty(column: Series) -> bool:
    if column.dtype.is_float():
        return bool(np.isnan(column.drop_nulls().to_numpy()).all())
    return column.null_count() == len(column)
