"""Dates as people write them, read as days since 1970."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from fedworth.tables.cells.texts import Texts

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), start=1)
    for length in (3, 4, len(name))
}
_TIME = (
    r"(?:(?:t|,? )(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:\.\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>z|utc|[+-]\d\d(?::?\d\d)?)?)?"
)
_FORMS = [
    re.compile(form + _TIME, re.ASCII | re.IGNORECASE)
    for form in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4}|\d\d)",
        r"(?P<left>\d\d?)[-/](?P<right>\d\d?)[-/](?P<year>\d{4}|\d\d)",
        r"(?P<day>\d\d?)[- ](?P<name>[a-z]{3,9})[- ](?P<year>\d{4}|\d\d)",
        r"(?P<name>[a-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})",
    )
]
TIME_OF_DAY = re.compile(
    r"(?:[01]?\d|2[0-4])(?:(?::[0-5]\d){1,2}|(?:\.[0-5]\d){2})(?: ?[AaPp][Mm])?"
)
AS_HOURS = "Write it as a number of hours or add its date, or ignore the column (--ignore)."
_ISO_DAY = r"\d{4}-\d\d-\d\d"
_ISO_TIME = r"[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?"
_ISO = {False: f"{_ISO_DAY}(?:{_ISO_TIME})?", True: rf"{_ISO_DAY}{_ISO_TIME}(?:Z|[+-]\d\d:\d\d)"}


def _parts(text: str) -> dict[str, str] | None:
    for form in _FORMS:
        if match := form.fullmatch(text):
            parts = {name: part.lower() for name, part in match.groupdict("").items()}
            return parts if parts.get("name", "may") in _MONTHS else None
    return None


def are_dates(texts: "Texts") -> NDArray[np.bool_]:
    """Which texts look like dates, whether or not they are in the calendar."""
    found = texts.matching("|".join(_ISO.values()))
    doubtful = ~found & texts.holding(r"\d[-/. ,]")
    found[doubtful] = [_parts(text) is not None for text in texts.at(doubtful)]
    return found


def read_iso(texts: "Texts") -> NDArray[np.float64]:
    """The quick way for the usual spelling. NaN for the texts that are left to `read_date`."""
    days = np.full(len(texts), np.nan)
    for zoned, pattern in _ISO.items():
        chosen = texts.matching(pattern)
        with suppress(ValueError):
            moments = texts.at(chosen).microseconds(zoned=zoned)
            exact = np.abs(moments) < 2**53
            days[chosen] = np.where(exact, moments / 1e6 / 86_400, np.nan)
    return days


def day_comes_first(texts: "Texts") -> bool | None:
    """Whether a column writes 31/01 or 01/31; None if its dates show neither, or both."""
    votes = day_first_votes(texts)
    return None if (votes > 0).any() == (votes < 0).any() else bool(votes.sum() > 0)


def day_first_votes(texts: "Texts") -> NDArray[np.int64]:
    """1 for a text like 31/01/2024, −1 for one like 01/31/2024, and 0 for any other."""

    def vote(text: str) -> int:
        parts = _parts(text) or {}
        return 1 if int(parts.get("left", 0)) > 12 else -(int(parts.get("right", 0)) > 12)

    votes, chosen = np.zeros(len(texts), np.int64), texts.holding(r"^\d\d?[-/]")
    votes[chosen] = list(map(vote, texts.at(chosen)))
    return votes


def read_date(text: str, day_first: bool | None) -> float:
    """Days since 1970, in UTC unless a zone is given. A ValueError ends "`text` …"."""
    parts = _parts(text)
    if parts is None:
        raise ValueError("is not a date")
    if len(parts["year"]) == 2:
        raise ValueError("does not say which century it is in")
    if "left" in parts:
        left, right = int(parts["left"]), int(parts["right"])
        if day_first is None and left != right and max(left, right) <= 12:
            raise ValueError("could have the day or the month first")
        day, month = (left, right) if left > 12 or (day_first and right <= 12) else (right, left)
    else:
        day = int(parts["day"])
        month = _MONTHS[parts["name"]] if "name" in parts else int(parts["month"])
    hour = int(parts["hour"] or 0)
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"] == "pm" else 0)
    time = f"{hour:02}:{parts['minute'] or '00'}:{parts['second'] or '00'}"
    zone = "" if parts["zone"].isalpha() else parts["zone"]
    try:
        moment = datetime.fromisoformat(f"{parts['year']}-{month:02}-{day:02}T{time}{zone}")
    except ValueError:
        raise ValueError("is not in the calendar") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 86_400
