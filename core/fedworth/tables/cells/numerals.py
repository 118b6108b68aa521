"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5, 1 234,5.

A *mark* is the decimal mark, "." or ",". None stands for a mark that nothing has settled.
"""

import math
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal

_EXPONENT = r"(?:[eE][+-]?[0-9]{1,4})?"
_PLAIN = re.compile(rf"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+){_EXPONENT}")
_PLAIN_WITH = {
    ".": _PLAIN,
    ",": re.compile(r"[+-]?[0-9]+(?:,[0-9]+)?"),
    None: re.compile(r"[+-]?[0-9]+"),
}
_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans("−’", "-'")


def _pattern(mark: str, separator: str) -> re.Pattern[str]:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?P<gap>[{separator} '])[0-9]{{3}}(?:(?P=gap)[0-9]{{3}})*"
    fraction = rf"[{mark}][0-9]+"
    return re.compile(rf"[+-]?(?:(?:{whole})(?:{fraction}|\.)?|{fraction}){_EXPONENT}")


_WRITTEN = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def _with_point(text: str, mark: str) -> str | None:
    """`text` as Python would write it, if it is a number with this mark."""
    if mark == "." and _PLAIN.fullmatch(text):
        return text
    match = _WRITTEN[mark].fullmatch(text if text.isascii() else text.translate(_TO_ASCII))
    if match is None:
        return None
    return match[0].replace(match["gap"] or " ", "").replace(",", ".")


def readings(text: str, mark: str | None) -> list[str]:
    """Every number that `text` can mean, written with a point. "1,234" can mean two."""
    if mark is not None and (reading := _with_point(text, mark)):
        return [reading]
    return sorted({reading for mark in ".," if (reading := _with_point(text, mark))})


def read_number(text: str, mark: str | None = ".") -> float | None:
    """The number that `text` means; None if it means none, or either of two."""
    found = readings(text, mark)
    return float(found[0]) if len(found) == 1 else None


def read_plain(texts: Sequence[str], mark: str | None) -> list[float]:
    """The quick way for the usual spelling: no thousands, and this mark. NaN for other texts."""
    plain = _PLAIN_WITH[mark].fullmatch
    return [float(text.replace(",", ".")) if plain(text) else math.nan for text in texts]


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


def decimal_marks(columns: Sequence[Sequence[str]], *, usual: str | None) -> list[str | None]:
    """Each column's mark: the one its own numbers prove, or else the one the others prove.

    `usual` is the mark that files of this sort use unless they show otherwise.
    """
    if usual and not any("," in "".join(texts) for texts in columns):
        return [usual] * len(columns)
    proven = [_proven_marks(texts) for texts in columns]
    anywhere = set[str]().union(*proven)
    marks: list[str | None] = []
    for texts, own in zip(columns, proven, strict=True):
        candidates = own or anywhere
        if usual and not own and not any("," in text for text in texts):
            # Another column's "1,2" may be a list. That is too little to make 1.234 a thousand.
            candidates = candidates | {usual}
        marks.append(next(iter(candidates)) if len(candidates) == 1 else None)
    return marks


def _proven_marks(texts: Iterable[str]) -> set[str]:
    """The marks without which some cell is no number. A column of text proves nothing."""
    proven: set[str] = set()
    lead = 0
    for text in texts:
        if "." in text or "," in text:
            fitting = [mark for mark in ".," if _with_point(text, mark)]
            lead += 1 if fitting else -1
            if len(fitting) == 1:
                proven.update(fitting)
    return proven if lead >= 0 else set()
