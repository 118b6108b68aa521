"""Columns that say which row it is, not what was measured.

Distinct values alone never make a number an id, since prices and timestamps are distinct too.
Its name has to say so.
"""

import re

import numpy as np
from numpy.typing import NDArray

_ID_WORD = r"(?:id|uid|uuid|guid|identifier|hash|mrn|ssn)"
_NUMBERED = r"(?:patient|subject|participant|customer|account|record|case|row|serial|sample)"
# "user_id" can only be an id. "ID" can be an inner diameter, and "index" a score.
_SURELY = re.compile(rf".+ {_ID_WORD}|{_NUMBERED} ?(?:id|number|num|no|nr)")
_PERHAPS = re.compile(rf"{_ID_WORD}|id .+|index|idx|row|unnamed \d+")

# With this few values a column sorts rows into groups, whatever its name.
FEW = 20


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def named_like_id(name: str) -> bool:
    words = _words(name)
    return bool(_SURELY.fullmatch(words) or _PERHAPS.fullmatch(words))


def nearly_all_differ(distinct: int, cells: int) -> bool:
    return distinct > 2 and distinct >= 0.9 * cells


def is_id(name: str, distinct: int, cells: int) -> bool:
    """For a column of whole numbers or of text, with `cells` that are not missing."""
    if _SURELY.fullmatch(_words(name)) and distinct > FEW:
        return True
    return named_like_id(name) and nearly_all_differ(distinct, cells)


def counts_rows(numbers: NDArray[np.float64]) -> bool:
    return len(numbers) > FEW and bool((np.diff(numbers) == 1).all())
