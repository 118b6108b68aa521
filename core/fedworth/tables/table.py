"""A table as its owner wrote it: named columns of cells, not yet held to any schema."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fedworth.errors import InputError
from fedworth.tables.cells.amounts import AMOUNT, amount_in
from fedworth.tables.cells.dates import AS_HOURS, TIME_OF_DAY, day_comes_first, read_date, read_iso
from fedworth.tables.cells.numerals import (
    are_numerals,
    decimal_marks,
    plain_numeral,
    read_plain,
    readings,
    written,
)
from fedworth.tables.cells.spelling import (
    fold,
    is_missing,
    is_missing_number,
    listed,
    quoted,
    usual_spellings,
)
from fedworth.tables.dialect import Dialect
from fedworth.tables.limits import MAX_MAGNITUDE

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from fedworth.tables.cells.texts import Texts


@dataclass(frozen=True, eq=False)
class Written:
    """A column of text: row `i` holds `texts[codes[i]]`, so a text that repeats is read once.

    `texts` need not all differ. A subset of the rows keeps them all, and with them the proof of
    how dates are written. Without `proves_order`, `day_first` says that.

    `fault` is a line, if one is to blame, and why the column cannot be used. It is raised only
    on use, so that a column that nobody needs stops nothing.
    """

    texts: "Texts"
    codes: NDArray[np.int8 | np.int16 | np.int32]
    mark: str | None = "."
    fault: tuple[int | None, str] | None = None
    day_first: bool | None = None
    proves_order: bool = True

    @classmethod
    def unusable(cls, rows: int, problem: str) -> Self:
        return replace(cls.of([""]), codes=np.zeros(rows, np.int32), fault=(None, problem))

    @classmethod
    def of(cls, cells: Iterable[str]) -> Self:
        from fedworth.tables.cells.texts import Texts

        texts, codes = Texts.of(cells).coded()
        return cls(texts.cleaned(), codes)

    def __getitem__(self, rows: NDArray[np.integer]) -> Self:
        return replace(self, codes=self.codes[rows])

    def with_proven_mark(self, typed: Collection[str] = ()) -> Self:
        return replace(self, mark=decimal_marks([self.proof(typed)], usual=".")[0])

    def proof(self, typed: Collection[str]) -> "Texts":
        """`typed` are numbers that were never text, and so prove nothing about the others."""
        if not typed:
            return self.texts
        return self.texts.at(np.array([text not in typed for text in self.texts]))

    @cached_property
    def plain(self) -> NDArray[np.float64]:
        """For each text, its number if that is written in the usual way, and else NaN."""
        return read_plain(self.texts, self.mark)

    @cached_property
    def uses(self) -> NDArray[np.int64]:
        """How many rows hold each text."""
        if self._is_in_turn:
            return np.broadcast_to(np.int64(1), len(self.texts))
        return np.bincount(self.codes, minlength=len(self.texts))

    def by_row(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """From a value for each text, a new array with one for each row."""
        return values.copy() if self._is_in_turn else values.take(self.codes)

    @cached_property
    def _is_in_turn(self) -> bool:
        """Whether row `i` holds text `i`, as in a large column of measurements."""
        return len(self.codes) == len(self.texts) and bool((self.codes[1:] > self.codes[:-1]).all())

    def first_rows(self, wanted: NDArray[np.bool_]) -> list[tuple[int, int]]:
        """(row, code) for the first use of each wanted text, from the top."""
        if not wanted.any():
            return []
        rows = np.flatnonzero(wanted[self.codes])
        codes, firsts = np.unique(self.codes[rows], return_index=True)
        return sorted(zip(rows[firsts].tolist(), codes.tolist(), strict=True))


class Spelling(NamedTuple):
    written: str
    tidy: str
    """With a number in its plain form, and empty if it marks a missing cell."""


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
    dialect: Dialect = field(default_factory=Dialect, repr=False)
    matrices: "Mapping[str, csr_array]" = field(default_factory=dict, repr=False)
    """The columns that are sparse matrices, by their folded names. Their cells are unusable."""

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, indices: ArrayLike) -> Self:
        """The rows at these indices, or under this mask, with their original line numbers."""
        rows = self.rows_at(indices)
        cells, matrices = (c[rows] for c in self.cells), self.matrices.items()
        return replace(
            self,
            cells=tuple(cells),
            lines=self.lines[rows],
            matrices={name: matrix[rows] for name, matrix in matrices},
        )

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
        names, codes = self.coded(column)
        return list(map(names.__getitem__, codes.tolist()))

    def optional_texts(self, column: str) -> list[str]:
        """Like `texts`, with "" for a missing cell."""
        names, codes = self.coded(column, optional=True)
        return list(map(names.__getitem__, codes.tolist()))

    def coded(self, column: str, *, optional: bool = False) -> tuple[list[str], NDArray[np.int32]]:
        """The distinct `texts`, or `optional_texts`, and each row's place among them."""
        spellings, codes = self.spellings(column)
        usual = usual_spellings(_tally((tidy for _, tidy in spellings), np.bincount(codes)))
        names: dict[str, int] = {}
        places = [names.setdefault(usual[tidy], len(names)) for _, tidy in spellings]
        codes = np.array(places, np.int32).take(codes)
        if "" in names and not optional:
            raise self.gap(int((codes == names[""]).argmax()), column)
        return list(names), codes

    def counts(self, column: str) -> Counter[str]:
        """How many rows hold each of the `optional_texts`."""
        cells = self.written(column)
        used = cells.uses > 0
        tidy = [_tidy(text, cells.mark) for text in cells.texts.at(used)]
        usual = usual_spellings(_tally(tidy, cells.uses[used]))
        return _tally(map(usual.__getitem__, tidy), cells.uses[used])

    def spellings(self, column: str) -> tuple[list[Spelling], NDArray[np.integer]]:
        """The texts that the rows hold, and each row's place among them."""
        cells = self.written(column)
        used = cells.uses > 0
        found = [Spelling(text, _tidy(text, cells.mark)) for text in cells.texts.at(used)]
        places = np.cumsum(used, dtype=np.int32) - 1
        return found, cells.codes if used.all() else places.take(cells.codes)

    def numbers(self, column: str) -> NDArray[np.float64]:
        """float64 [rows], NaN where missing."""
        cells = self.cells_of(column)
        if isinstance(cells, Written):
            self._check_one_unit(column, cells)
            cells = self._read(column, cells, partial(_number, mark=cells.mark), cells.plain)
        if (huge := (cells > MAX_MAGNITUDE) | (cells < -MAX_MAGNITUDE)).any():
            problem = f"the number is infinite or beyond ±{MAX_MAGNITUDE:g}. {_MEND}"
            raise self.fault(int(huge.argmax()), column, problem)
        return cells

    def dates(self, column: str) -> NDArray[np.float64]:
        """Days since 1970: float64 [rows], NaN where missing."""
        cells = self.written(column)
        day_first = day_comes_first(cells.texts) if cells.proves_order else cells.day_first
        return self._read(column, cells, partial(_date, day_first=day_first), read_iso(cells.texts))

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
        cells = self.written(column)
        text = cells.texts[int(cells.codes[row])]
        problem = "the value is missing. Fill it in, or delete the row."
        if text.isalpha():
            problem += f" If {quoted(text)} is a value, rename it, or list it in the pool's schema."
        return self.fault(row, column, problem)

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, column in enumerate(self.columns):
            positions.setdefault(fold(column), []).append(position)
        return positions

    def written(self, column: str) -> Written:
        """The cells as text, even if they were stored as numbers."""
        cells = self.cells_of(column)
        if isinstance(cells, Written):
            return cells
        numbers, codes = np.unique(cells, return_inverse=True)
        return Written.of(map(repr, numbers.tolist()))[codes]

    def _check_one_unit(self, column: str, cells: Written) -> None:
        """A bare number may stand among prices. Beside 5%, only 0 has one meaning."""
        if not (amounts := np.isnan(cells.plain)).any():
            return
        amounts[amounts] = cells.texts.at(amounts).matching(AMOUNT)
        if not (amounts := amounts & (cells.uses > 0)).any():
            return
        first = cells.texts[cells.first_rows(amounts)[0][1]]
        unit = amount_in(first).unit
        others = amounts
        if unit == "%":
            others = amounts | (are_numerals(cells.texts) & (cells.plain != 0))
        for row, code in cells.first_rows(others & ~cells.texts.holding(f"[{unit}]")):
            problem = f"{quoted(cells.texts[code])} is not in the unit of {quoted(first)}."
            raise self.fault(row, column, f"{problem} Write all of the column in one unit.")

    def _read(
        self, column: str, cells: Written, read: Callable[[str], float], known: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """`known` has a value for each text, or NaN where `read` must find it."""
        firsts = cells.first_rows(np.isnan(known))
        values = known.copy() if firsts else known
        texts = cells.texts.at(np.array([code for _, code in firsts], np.int64))
        for (row, code), text in zip(firsts, texts, strict=True):
            if is_missing_number(text):
                continue
            try:
                values[code] = read(text)
            except ValueError as problem:
                raise self.fault(row, column, f"{quoted(text)} {problem}") from None
        return cells.by_row(values)


def _tally(texts: Iterable[str], uses: NDArray[np.int64]) -> Counter[str]:
    counts = Counter[str]()
    for text, count in zip(texts, uses.tolist(), strict=True):
        counts[text] += count
    return counts


_FLOATS = (float, np.floating)


def cells_from(array: np.ndarray) -> Cells:
    kind = array.dtype.kind
    if kind in "iuf":
        numbers = array.astype(np.float64)
        if kind == "f" or np.abs(numbers).max() < 2**53:
            return numbers
    if kind == "m":
        array = array.astype("m8[s]") if np.datetime_data(array.dtype)[0] in "YM" else array
        return np.asarray(array / np.timedelta64(1, "D"), np.float64)
    if kind in "iubM":
        distinct, codes = np.unique(array, return_inverse=True)
        return Written.of(distinct.astype(str).tolist())[codes]
    values = array.tolist() if kind in "OUST" else list(array)
    types = set(map(type, values))
    if types == {float} or (types == {int} and max(map(abs, values)) < 2**53):
        return np.array(values, np.float64)
    if any(issubclass(each, timedelta) for each in types):
        # In days, as dates are.
        values = [v / timedelta(days=1) if isinstance(v, timedelta) else v for v in values]
    if types == {str}:
        return Written.of(values).with_proven_mark()
    typed = {_text(value) for value in values if isinstance(value, _FLOATS)}
    texts = [value if type(value) is str else _text(value) for value in values]
    return Written.of(texts).with_proven_mark(typed)


def widened(floats: np.ndarray) -> NDArray[np.float64]:
    """A file's float32 2.3 is 2.3, as its CSV would say, and not 2.2999999523."""
    if floats.dtype.itemsize != 4:
        return floats.astype(np.float64)
    import pyarrow as pa  # many times faster at this than NumPy

    return np.array(pa.array(floats.astype(np.float32)).cast("string").cast("double"))


def _text(value: object) -> str:
    if isinstance(value, _FLOATS):
        return "" if np.isnan(value) else written(float(value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None else str(value)


_MEND = "Correct it, or leave the cell empty."


def _number(text: str, mark: str | None) -> float:
    amount = amount_in(text)
    # Where prices start with these signs, a comma parts thousands.
    match readings(amount.numeral, mark or ("." if text.lstrip("(+-")[:1] in "$£" else None)):
        case [reading]:
            return amount.value(reading) if amount.unit else float(reading)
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
        if TIME_OF_DAY.fullmatch(text):
            day, month, _ = [*text.split("."), "", ""][:3]
            could_be_date = month.isdigit() and int(day) > 0 and 0 < int(month) <= 12
            either = ", or a date that does not say which century it is in" * could_be_date
            remedy = "Write dates like 2024-01-31, and times as hours." if either else AS_HOURS
            raise ValueError(f"is a time of day{either}. {remedy}") from None
        raise ValueError(f"{problem}. Write dates like 2024-01-31.") from None


def _tidy(text: str, mark: str | None) -> str:
    if is_missing(text):
        return ""
    # A code such as 007 keeps its zeros for show. It still folds to 7.
    if not text.isdecimal() and len(found := readings(text, mark)) == 1:
        return plain_numeral(found[0]) or text
    return text
