"""A table as its owner wrote it: named columns of cells, not yet held to any schema."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fedworth.errors import InputError
from fedworth.tables.cells.dates import day_comes_first, read_date
from fedworth.tables.cells.numerals import (
    decimal_marks,
    plain_numeral,
    read_plain,
    readings,
    written,
)
from fedworth.tables.cells.spelling import (
    clean,
    fold,
    is_missing,
    is_missing_number,
    listed,
    quoted,
    usual_spellings,
)
from fedworth.tables.limits import MAX_MAGNITUDE


@dataclass(frozen=True, eq=False)
class Written:
    """A column of text: row `i` holds `texts[codes[i]]`, so each text is interpreted once.

    A subset of the rows keeps all the texts, and with them the proof of how dates are written.
    `fault` is a line, if one is to blame, and why the column cannot be used. It is raised only
    on use, so that a column that nobody needs stops nothing.
    """

    texts: Sequence[str]
    codes: NDArray[np.int32]
    mark: str | None = "."
    fault: tuple[int | None, str] | None = None

    @classmethod
    def unusable(cls, rows: int, problem: str) -> Self:
        return cls([""], np.zeros(rows, np.int32), fault=(None, problem))

    @classmethod
    def of(cls, cells: Iterable[str]) -> Self:
        seen: dict[str, int] = {}
        codes = np.array([seen.setdefault(cell, len(seen)) for cell in cells], dtype=np.int32)
        return cls([clean(text) for text in seen], codes)

    def __getitem__(self, rows: NDArray[np.intp]) -> Self:
        return replace(self, codes=self.codes[rows])

    def with_proven_mark(self, typed: Container[str] = ()) -> Self:
        """`typed` are numbers that were never text, and so prove nothing about the others."""
        texts = [text for text in self.texts if text not in typed]
        return replace(self, mark=decimal_marks([texts], usual=".")[0])

    @cached_property
    def plain(self) -> NDArray[np.float64]:
        """For each text, its number if that is written in the usual way, and else NaN."""
        return np.array(read_plain(self.texts, self.mark))

    def uses(self) -> dict[int, int]:
        """How many rows hold each code that any does."""
        counts = np.bincount(self.codes)
        used = np.flatnonzero(counts)
        return dict(zip(used.tolist(), counts[used].tolist(), strict=True))

    def first_rows(self, wanted: NDArray[np.bool_]) -> list[tuple[int, int]]:
        """(row, code) for the first use of each wanted text, from the top."""
        rows = np.flatnonzero(wanted[self.codes])
        codes, firsts = np.unique(self.codes[rows], return_index=True)
        return sorted(zip(rows[firsts].tolist(), codes.tolist(), strict=True))


# Numbers that were never text stay as they are, with NaN for a missing one.
Cells = Written | NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Table:
    """`lines` holds each row's number as its owner would count it, for messages."""

    name: str
    columns: tuple[str, ...]
    cells: tuple[Cells, ...] = field(repr=False)
    lines: NDArray[np.int64] = field(repr=False)
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, indices: ArrayLike) -> Self:
        """The rows at these indices, or under this mask, with their original line numbers."""
        rows = self.rows_at(indices)
        return replace(self, cells=tuple(c[rows] for c in self.cells), lines=self.lines[rows])

    def rows_at(self, indices: ArrayLike) -> NDArray[np.intp]:
        chosen = np.asarray(indices)
        return np.arange(len(self))[chosen] if chosen.size else np.arange(0)

    def row_names(self) -> list[str]:
        """What the rows are called where each is a player."""
        return [str(row + 1) for row in range(len(self))]

    def labelled_as(self, label: str) -> Self:
        """With its labels under this name, where they have none of their own. A table's have."""
        return self

    def has(self, column: str) -> bool:
        return fold(column) in self._positions

    def require(self, *columns: str) -> None:
        if absent := [column for column in columns if not self.has(column)]:
            raise InputError(
                f"{self.name} has no column {listed(absent)}. "
                f"Its columns are {listed(self.columns, most=40)}."
            )

    def texts(self, column: str) -> list[str]:
        """The cells with one spelling for each meaning. None may be missing."""
        texts = self.optional_texts(column)
        if "" in texts:
            raise self.gap(texts.index(""), column)
        return texts

    def optional_texts(self, column: str) -> list[str]:
        """Like `texts`, with "" for a missing cell."""
        cells = self.cells_of(column)
        if not isinstance(cells, Written):
            cells = Written.of(map(repr, cells.tolist()))
        uses = cells.uses()
        tidy = {code: _tidy(cells.texts[code], cells.mark) for code in uses}
        counts = Counter[str]()
        for code, text in tidy.items():
            counts[text] += uses[code]
        usual = usual_spellings(counts)
        spelled = {code: usual[text] for code, text in tidy.items()}
        return list(map(spelled.__getitem__, cells.codes.tolist()))

    def numbers(self, column: str) -> NDArray[np.float64]:
        """float64 [rows], NaN where missing."""
        cells = self.cells_of(column)
        if isinstance(cells, Written):
            cells = self._read(column, cells, partial(_number, mark=cells.mark), cells.plain)
        if (huge := np.abs(cells) > MAX_MAGNITUDE).any():
            problem = f"the number is infinite or beyond ±{MAX_MAGNITUDE:g}. {_MEND}"
            raise self.fault(int(huge.argmax()), column, problem)
        return cells

    def dates(self, column: str) -> NDArray[np.float64]:
        """Days since 1970: float64 [rows], NaN where missing."""
        cells = self.cells_of(column)
        if not isinstance(cells, Written):
            cells = Written.of(map(repr, cells.tolist()))
        read = partial(_date, day_first=day_comes_first(cells.texts))
        return self._read(column, cells, read, np.full(len(cells.texts), np.nan))

    def cells_of(self, column: str) -> Cells:
        self.require(column)
        first, *others = self._positions[fold(column)]
        if others:
            raise InputError(
                f"{self.name}: columns {first + 1} and {others[0] + 1} are both named "
                f"{quoted(column)}, case and spacing aside. Rename one."
            )
        cells = self.cells[first]
        if isinstance(cells, Written) and cells.fault:
            line, problem = cells.fault
            row = "" if line is None else f", row {line}"
            raise InputError(f"{self.name}{row}, column {quoted(self.columns[first])}: {problem}")
        return cells

    def place(self, row: int, column: str) -> str:
        own_name = self.columns[self._positions[fold(column)][0]]
        return f"{self.name}, row {self.lines[row]}, column {quoted(own_name)}"

    def fault(self, row: int, column: str, problem: str) -> InputError:
        return InputError(f"{self.place(row, column)}: {problem}")

    def gap(self, row: int, column: str) -> InputError:
        return self.fault(row, column, "the value is missing. Fill it in, or delete the row.")

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, column in enumerate(self.columns):
            positions.setdefault(fold(column), []).append(position)
        return positions

    def _read(
        self, column: str, cells: Written, read: Callable[[str], float], known: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """`known` has a value for each text, or NaN where `read` must find it."""
        values = known.copy()
        for row, code in cells.first_rows(np.isnan(known)):
            text = cells.texts[code]
            if is_missing_number(text):
                continue
            try:
                values[code] = read(text)
            except ValueError as problem:
                raise self.fault(row, column, f"{quoted(text)} {problem}") from None
        return values[cells.codes]


def cells_from(array: np.ndarray) -> Cells:
    if array.dtype.kind in "iuf":
        numbers = array.astype(np.float64)
        if array.dtype.kind == "f" or np.abs(numbers).max() < 2**53:
            return numbers
    typed = {_text(value) for value in array if isinstance(value, float | np.floating)}
    return Written.of(map(_text, array)).with_proven_mark(typed)


def widened(floats: np.ndarray) -> NDArray[np.float64]:
    """A file's float32 2.3 is 2.3, as its CSV would say, and not 2.2999999523."""
    if floats.dtype.itemsize != 4:
        return floats.astype(np.float64)
    import pyarrow as pa  # many times faster at this than NumPy

    return np.array(pa.array(floats.astype(np.float32)).cast("string").cast("double"))


def _text(value: object) -> str:
    if isinstance(value, float | np.floating):
        return written(float(value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None else str(value)


_MEND = "Correct it, or leave the cell empty."


def _number(text: str, mark: str | None) -> float:
    match readings(text, mark):
        case [reading]:
            return float(reading)
        case [one, other]:
            raise ValueError(
                f"could mean {one} or {other}. Save the file with commas between cells, "
                "decimal points and no thousands separators."
            )
    if text.lower().lstrip("+-") in ("inf", "infinity", "∞"):
        return np.inf
    raise ValueError(f"is not a number. {_MEND}")


def _date(text: str, day_first: bool | None) -> float:
    try:
        return read_date(text, day_first)
    except ValueError as problem:
        raise ValueError(f"{problem}. Write dates like 2024-01-31.") from None


def _tidy(text: str, mark: str | None) -> str:
    if is_missing(text):
        return ""
    # A code such as 007 keeps its zeros for show. It still folds to 7.
    if not text.isdecimal() and len(found := readings(text, mark)) == 1:
        return plain_numeral(found[0]) or text
    return text
