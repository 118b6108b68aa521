"""A table's columns as the frame that a user would pass to scikit-learn.

A frame stays as it is, with its library, types and missing cells. A file or a mapping of columns
becomes what `pandas.read_csv` would make of it, and a matrix stays a matrix.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.exceptions import NarwhalsError
from numpy.typing import NDArray

from fedworth.errors import InputError
from fedworth.tables import Table
from fedworth.tables.cells.spelling import fold, is_missing, quoted
from fedworth.tables.frames import as_frame
from fedworth.tables.sources import Source

Read = tuple[Source, Table]
"""What a user gave, and the table that was made of it."""
Frame = nw.DataFrame[Any]


@dataclass(frozen=True)
class Columns:
    names: tuple[Any, ...]
    """As the first source has them, which in pandas need not be text."""
    backend: Any
    matrix: bool

    @classmethod
    def of(cls, first: Read, wanted: Sequence[str]) -> Self:
        source, _ = first
        if (frame := _frame_with(source, wanted)) is not None:
            own = _own_names(frame)
            return cls(tuple(own[fold(name)] for name in wanted), frame.implementation, False)
        # The columns of a matrix are named by us, and so are not among a mapping's keys.
        keys = {fold(str(key)) for key in source} if isinstance(source, Mapping) else None
        in_memory = isinstance(source, np.ndarray | list | tuple)
        matrix = in_memory if keys is None else keys.isdisjoint(map(fold, wanted))
        return cls(tuple(wanted), "pandas" if find_spec("pandas") else "pyarrow", matrix)

    def frame(self, reads: Sequence[Read]) -> Any:
        """These columns of all the sources in turn.

        Raises:
            InputError: A source lacks one, or holds something else in it than the first does.
        """
        frames = [self._numbered(*read) for read in reads]
        joined = frames[0] if len(frames) == 1 else self._joined(frames)
        if self.matrix:
            return joined.to_numpy()
        return joined.rename(dict(zip(joined.columns, self.names, strict=True))).to_native()

    def _numbered(self, source: Source, table: Table) -> Frame:
        """With the columns named "0", "1", …, since sources may spell them differently."""
        wanted = [str(name) for name in self.names]
        table.require(*wanted)
        if (frame := _frame_with(source, wanted)) is None:
            cells = {str(at): _cells(table, name) for at, name in enumerate(wanted)}
            return nw.from_dict(cells, backend=self.backend)
        own = _own_names(frame)
        numbers = {own[fold(name)]: str(at) for at, name in enumerate(wanted)}
        places = {name: at for at, name in enumerate(frame.columns)}
        frame = frame[:, [places[name] for name in numbers]].rename(numbers)
        same = frame.implementation is nw.Implementation.from_backend(self.backend)
        return frame if same else nw.from_arrow(nw.maybe_reset_index(frame), backend=self.backend)

    def _joined(self, frames: list[Frame]) -> Frame:
        kinds, schemas = {}, [frame.schema for frame in frames]
        for (key, kind), name in zip(schemas[0].items(), self.names, strict=True):
            found = [schema[key] for schema in schemas]
            if isinstance(kind, nw.Categorical | nw.Enum):
                kinds[key] = kind
            if all(each == kind for each in found):
                continue
            numeric = all(each.is_numeric() for each in found)
            common = nw.Float64() if numeric else nw.String() if key in kinds else kind
            try:
                frames = [frame.with_columns(nw.col(key).cast(common)) for frame in frames]
            except (NarwhalsError, TypeError, ValueError) as error:
                raise InputError(
                    f"The column {quoted(str(name))} is of the types "
                    f"{' and '.join(dict.fromkeys(map(str, found)))}. Give it one in all the data."
                ) from error
        joined = nw.concat(frames)
        # Categories that differ between the sources were joined as text.
        lost = [key for key, kind in kinds.items() if joined.schema[key] != kind]
        return joined.with_columns(nw.col(lost).cast(nw.Categorical)) if lost else joined


def own_cells(source: Source, table: Table, name: str) -> Sequence[Any]:
    """One column, of the user's own type."""
    if (frame := _frame_with(source, [name])) is not None:
        return frame.get_column(_own_names(frame)[fold(name)]).to_list()
    for key, cells in source.items() if isinstance(source, Mapping) else ():
        if fold(str(key)) == fold(name):
            return list(np.ravel(cells).tolist())
    return list(np.asarray(_cells(table, name)).tolist())


def _frame_with(source: Source, names: Sequence[str]) -> Frame | None:
    """The source, or a frame in a mapping, if it has all these columns."""
    for each in source.values() if isinstance(source, Mapping) else [source]:
        frame = as_frame(each)
        if frame is not None and _own_names(frame).keys() >= set(map(fold, names)):
            return frame
    return None


def _own_names(frame: Frame) -> dict[str, Any]:
    return {fold(str(name)): name for name in frame.columns}


def _cells(table: Table, name: str) -> NDArray[Any] | list[Any]:
    with suppress(InputError):
        numbers = table.numbers(name)
        whole = (np.abs(numbers) < 2**53).all() and (numbers == numbers.round()).all()
        return numbers.astype(np.int64) if whole else numbers
    cells = table.written(name)
    texts = np.array([None if is_missing(text) else text for text in cells.texts], object)
    if {str(text).lower() for text in texts[cells.uses > 0]} <= {"true", "false"}:
        return np.array([str(text).lower() == "true" for text in texts])[cells.codes]
    return list(texts[cells.codes])
