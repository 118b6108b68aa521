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
from numpy.typing import NDArray

from fedworth.errors import InputError
from fedworth.learning.own.joining import Frame, joined
from fedworth.tables import Table
from fedworth.tables.cells.spelling import fold, is_missing
from fedworth.tables.frames import as_frame
from fedworth.tables.sources import Source
from fedworth.tables.table import Written

Read = tuple[Source, Table]
"""What a user gave, and the table that was made of it."""


@dataclass(frozen=True)
class Columns:
    names: tuple[Any, ...]
    """As the first source has them, which in pandas need not be text."""
    backend: Any
    matrix: bool
    texts: frozenset[str]
    """The folded names of those with text in any source. A file's `01` stays text in these."""

    @classmethod
    def of(cls, reads: Sequence[Read], wanted: Sequence[str]) -> Self:
        source, _ = reads[0]
        texts = frozenset().union(*(_text_columns(*read, wanted) for read in reads))
        if (frame := _frame_with(source, wanted)) is not None:
            own = _own_names(frame)
            names = tuple(own[fold(name)] for name in wanted)
            return cls(names, frame.implementation, False, texts)
        # The columns of a matrix are named by us, and so are not among a mapping's keys.
        keys = {fold(str(key)) for key in source} if isinstance(source, Mapping) else None
        in_memory = isinstance(source, np.ndarray | list | tuple)
        matrix = in_memory if keys is None else keys.isdisjoint(map(fold, wanted))
        return cls(tuple(wanted), "pandas" if find_spec("pandas") else "pyarrow", matrix, texts)

    def frame(self, reads: Sequence[Read]) -> Any:
        """These columns of all the sources in turn.

        Raises:
            InputError: A source lacks one, or holds something else in it than the first does.
        """
        frames = [self._numbered(*read) for read in reads]
        whole = frames[0] if len(frames) == 1 else joined(frames, self.names)
        if self.matrix:
            return whole.to_numpy()
        return whole.rename(dict(zip(whole.columns, self.names, strict=True))).to_native()

    def _numbered(self, source: Source, table: Table) -> Frame:
        """With the columns named "0", "1", …, since sources may spell them differently."""
        wanted = [str(name) for name in self.names]
        table.require(*wanted)
        for name in wanted:
            table.cells_of(name)  # raises if two columns have the name
        if (frame := _frame_with(source, wanted)) is None:
            cells = {str(at): self._column(source, table, name) for at, name in enumerate(wanted)}
            return nw.from_dict(cells, backend=self.backend)
        own = _own_names(frame)
        numbers = {own[fold(name)]: str(at) for at, name in enumerate(wanted)}
        places = {name: at for at, name in enumerate(frame.columns)}
        frame = frame[:, [places[name] for name in numbers]].rename(numbers)
        if frame.implementation is nw.Implementation.from_backend(self.backend):
            return frame
        try:
            return nw.from_arrow(nw.maybe_reset_index(frame), backend=self.backend)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{table.name} has cells that the first frame's library cannot hold. Give all "
                "frames in one library."
            ) from error

    def _column(self, source: Source, table: Table, name: str) -> NDArray[Any] | list[Any]:
        as_text = fold(name) in self.texts
        given = _in_mapping(source, name) if as_text else None
        if given is not None and all(isinstance(cell, str) for cell in given):
            # Python has its own ways to say missing, so "" and "NA" are texts.
            return list(map(str, given))
        cells = _cells(table, name, as_text)
        if (
            cells.dtype == object
            and not nw.Implementation.from_backend(self.backend).is_pandas_like()
        ):
            return [None if isinstance(cell, float) else cell for cell in cells]
        return cells


def own_cells(source: Source, table: Table, name: str) -> Sequence[Any]:
    """One column, of the user's own type."""
    if (frame := _frame_with(source, [name])) is not None:
        return frame.get_column(_own_names(frame)[fold(name)]).to_list()
    given = _in_mapping(source, name)
    return list(np.ravel(_cells(table, name) if given is None else given).tolist())


def _in_mapping(source: Source, name: str) -> Any:
    for key, cells in source.items() if isinstance(source, Mapping) else ():
        if fold(str(key)) == fold(name):
            return cells
    return None


def _frame_with(source: Source, names: Sequence[str]) -> Frame | None:
    """The source, or a frame in a mapping, if it has all these columns."""
    for each in source.values() if isinstance(source, Mapping) else [source]:
        frame = as_frame(each)
        if frame is not None and _own_names(frame).keys() >= set(map(fold, names)):
            return frame
    return None


def _own_names(frame: Frame) -> dict[str, Any]:
    return {fold(str(name)): name for name in frame.columns}


def _text_columns(source: Source, table: Table, names: Sequence[str]) -> set[str]:
    if (frame := _frame_with(source, names)) is None:
        return {fold(name) for name in names if _plain_cells(table, name) is None}
    own = _own_names(frame)
    firsts = {key: frame.get_column(own[key]).drop_nulls()[:1] for key in map(fold, names)}
    return {
        key for key, first in firsts.items() if any(isinstance(c, str) for c in first.to_list())
    }


def _cells(table: Table, name: str, as_text: bool = False) -> NDArray[Any]:
    """With NaN for a missing one."""
    if not as_text and (plain := _plain_cells(table, name)) is not None:
        return plain
    if not isinstance(cells := table.cells_of(name), Written):
        # They were stored as numbers, and among codes a whole one has no `.0`.
        return np.array([text or np.nan for text in table.optional_texts(name)], object)
    texts = np.array([np.nan if is_missing(text) else text for text in cells.texts], object)
    return texts.take(cells.codes)


def _plain_cells(table: Table, name: str) -> NDArray[Any] | None:
    """Numbers or booleans. None, if the column holds other text."""
    with suppress(InputError):
        numbers = table.numbers(name)
        whole = (np.abs(numbers) < 2**53).all() and (numbers == numbers.round()).all()
        return numbers.astype(np.int64) if whole else numbers
    cells = table.written(name)
    said = cells.texts.lowered()
    true = said.equal("true")
    others = ~(true | said.equal("false"))
    if not all(map(is_missing, said.at(others & (cells.uses > 0)))):
        return None
    flags, gaps = true.take(cells.codes), others.take(cells.codes)
    return np.where(gaps, np.nan, flags.astype(object)) if gaps.any() else flags
