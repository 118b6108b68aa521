"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5, 1 234,5.

A *mark* is the decimal mark, "." or ",". None stands for a mark that nothing has settled.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fedworth.tables.cells.amounts import AMOUNT, DECORATION

if TYPE_CHECKING:
    from fedworth.tables.cells.texts import Texts

_EXPONENT = r"(?:[eE][+-]?[0-9]{1,4})?"
_PLAIN = re.compile(rf"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+){_EXPONENT}")
_PLAIN_WITH = {
    ".": _PLAIN,
    ",": re.compile(r"[+-]?[0-9]+(?:,[0-9]+)?"),
    None: re.compile(r"[+-]?[0-9]+"),
}
_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans("−’", "-'")


def _pattern(mark: str, separator: str) -> re.Pattern[str]:
    groups = "|".join(rf"(?:[{gap}][0-9]{{3}})+" for gap in separator + " '")
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:{groups})"
    fraction = rf"[{mark}][0-9]+"
    return re.compile(rf"[+-]?(?:(?:{whole})(?:{fraction}|\.)?|{fraction}){_EXPONENT}")


_WRITTEN = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_GAPS = {".": re.compile("[, ']"), ",": re.compile("[. '](?=[0-9])")}


def _with_point(text: str, mark: str) -> str | None:
    """`text` as Python would write it, if it is a number with this mark."""
    if mark == "." and _PLAIN.fullmatch(text):
        return text
    match = _WRITTEN[mark].fullmatch(text if text.isascii() else text.translate(_TO_ASCII))
    return _GAPS[mark].sub("", match[0]).replace(",", ".") if match else None


def readings(text: str, mark: str | None) -> list[str]:
    """Every number that `text` can mean, written with a point. "1,234" can mean two."""
    if mark is not None and (reading := _with_point(text, mark)):
        return [reading]
    return sorted({reading for mark in ".," if (reading := _with_point(text, mark))})


def read_number(text: str, mark: str | None = ".") -> float | None:
    """The number that `text` means; None if it means none, or either of two."""
    found = readings(text, mark)
    return float(found[0]) if len(found) == 1 else None


def read_plain(texts: "Texts", mark: str | None) -> NDArray[np.float64]:
    """The quick way for the usual spelling: no thousands, and this mark. NaN for other texts."""
    if mark == "." and texts.within("+", "9"):  # no letters, so Arrow takes only what is plain
        with suppress(ValueError):
            filled = ~texts.equal("")
            return _among_gaps(texts.at(filled).floats(), filled)
    plain = texts.matching(_PLAIN_WITH[mark])
    return _among_gaps(texts.at(plain).replaced(",", ".").floats(), plain)


def _among_gaps(numbers: NDArray[np.float64], places: NDArray[np.bool_]) -> NDArray[np.float64]:
    if len(numbers) == len(places):
        return numbers
    spread = np.full(len(places), np.nan)
    spread[places] = numbers
    return spread


def are_numerals(texts: "Texts") -> NDArray[np.bool_]:
    """Which texts have `readings`."""
    return np.logical_or(*_fitting(texts))


def _fitting(texts: "Texts") -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which texts are numbers with a decimal point, and which with a decimal comma."""
    texts = texts.changed("[\uff01-\uff5e−’]", lambda text: text.translate(_TO_ASCII))
    return texts.matching(_WRITTEN["."]), texts.matching(_WRITTEN[","])


def proving(texts: "Texts") -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which texts, or amounts, are numbers only with a point, and which only with a comma."""
    point, comma = _fitting(texts.without(DECORATION))
    return point & ~comma, comma & ~point


def written(number: float) -> str:
    """A number that was never text, spelled so that it has one reading under any mark."""
    text = repr(number)
    return text + "0" if text[-4:-3] == "." and "e" not in text else text


def plain_numeral(text: str) -> str | None:
    """One spelling for 1, 1.0, +1 and 1e0. Exact, so that long ids stay distinct."""
    if len(text) > 40 or not _PLAIN.fullmatch(text):
        return None
    number = Decimal(text)
    if not number:
        return "0"
    if abs(number.adjusted()) > 40:
        return None
    digits = f"{number:f}"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def decimal_marks(columns: Sequence["Texts"], *, usual: str | None) -> list[str | None]:
    """Each column's mark: the one its own numbers prove, or else the one the others prove.

    `usual` is the mark that files of this sort use unless they show otherwise.
    """
    if usual and not any(texts.has(",") for texts in columns):
        return [usual] * len(columns)
    proven = [_proven_marks(texts) for texts in columns]
    anywhere = set[str]().union(*proven)
    marks: list[str | None] = []
    for texts, own in zip(columns, proven, strict=True):
        own = own or _proven_by_amounts(texts)
        candidates = own or anywhere
        if usual and not own and not texts.has(","):
            # Another column's "1,2" may be a list. That is too little to make 1.234 a thousand.
            candidates = candidates | {usual}
        marks.append(next(iter(candidates)) if len(candidates) == 1 else None)
    return marks


def _proven_by_amounts(texts: "Texts") -> set[str]:
    """They speak only for their own column, which may be one of levels."""
    if texts.within("*", "~"):  # no sign of percent or of a currency
        return set()
    return _proven_marks(texts.at(texts.matching(AMOUNT)).without(DECORATION))


def _proven_marks(texts: "Texts") -> set[str]:
    """The marks without which some cell is no number. A column of text proves nothing."""
    if not (texts.has(".") or texts.has(",")):
        return set()
    marked = texts.at(texts.holding("[.,]"))
    point, comma = _fitting(marked)
    if not (point | comma).all():  # a text that repeats counts once
        point, comma = _fitting(marked.coded()[0])
    if 2 * np.count_nonzero(point | comma) < len(point):
        return set()
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}
