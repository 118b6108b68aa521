"""When two pieces of text mean the same thing, and when one means nothing."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from fedworth.tables.cells.numerals import plain_numeral, read_number

_MISSING = frozenset({"", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "\\n"})
# In a text column these can be real answers: "none" for a treatment, "-" for a test result.
MISSING_AMONG_NUMBERS = _MISSING | {"none", "nat", "-", "--", "–", "—", "."}

_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1b\x7f" "\xad\u200b\u200e\u200f\ufeff]")
_HALVES = re.compile(r"[\ud800-\udfff]")  # JSON can spell them, and nothing can print them
_GUARD = re.compile(r"^'(?=[-=+@])")  # keeps a spreadsheet from taking text for a formula
_SPACING = re.compile(r"[\s_]+")
# A gap between digits matters: "ward 1 12" is not "ward 11 2".
_IDLE_SPACE = re.compile(r"(?<!\d) | (?!\d)")


def clean(text: str) -> str:
    """Drop padding and invisible characters, and compose accents."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFC", printable(_INVISIBLE.sub("", text)))
    return " ".join(text.split())


def printable(text: str) -> str:
    return _HALVES.sub("\ufffd", text)


def is_missing(text: str) -> bool:
    return text.lower() in _MISSING


def is_missing_number(text: str) -> bool:
    return text.lower() in MISSING_AMONG_NUMBERS


def fold(text: str) -> str:
    """What is left of a name or a label without its case, its spacing or its `.0`."""
    text = clean(text)
    if numeral := plain_numeral(text):
        return numeral
    letters = unicodedata.normalize("NFKC", _GUARD.sub("", text)).casefold()
    return _IDLE_SPACE.sub("", _SPACING.sub(" ", letters)) or letters


def usual_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """Map each text to the commonest of those that fold alike, whatever order they came in."""
    usual: dict[str, str] = {}
    return {
        text: usual.setdefault(fold(text), text)
        for text in sorted(counts, key=lambda text: (-counts[text], text))
    }


def in_order(texts: Iterable[str]) -> tuple[str, ...]:
    """Sort by value where all are numbers, and else by an alphabet that ignores spelling."""
    values = {text: read_number(text) for text in texts}
    if None in values.values():
        return tuple(sorted(values, key=fold))
    return tuple(sorted(values, key=lambda text: (values[text], text)))


def quoted(text: str) -> str:
    """A stranger's text, made short and safe to print."""
    return repr(text if len(text) <= 40 else text[:39] + "…")


def listed(texts: Sequence[str], most: int = 20) -> str:
    shown = ", ".join(map(quoted, texts[:most]))
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
