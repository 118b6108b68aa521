"""The parts of a request, checked before anything is sent."""

import uuid
from datetime import date
from numbers import Integral
from typing import Any
from urllib.parse import quote

from fedworth.errors import InputError

_MAX_AMOUNT = 2**53 - 1


def path_of(collection: str, name: str) -> str:
    if not name.strip():
        raise InputError(f"Name one of the {collection}.")
    return f"/{collection}/{quote(name, safe='', errors='replace')}"


def given(**fields: object) -> dict[str, object]:
    """The fields that are not None."""
    return {name: value for name, value in fields.items() if value is not None}


def day_of(day: date | str | None) -> str | None:
    """Of a datetime, only the day is sent."""
    return day.isoformat()[: len("YYYY-MM-DD")] if isinstance(day, date) else day


def period_of(start: date | str | None, end: date | str | None) -> dict[str, Any]:
    return given(**{"from": day_of(start), "to": day_of(end)})


def whole(amount: object) -> int:
    # 1000.0 was probably meant as major units, and would silently be a hundredth of that.
    if isinstance(amount, bool) or not isinstance(amount, Integral):
        raise InputError(f"An amount is an int in minor units, such as cents, not {amount!r}.")
    if not 0 < int(amount) <= _MAX_AMOUNT:
        raise InputError(f"An amount must lie between 1 and {_MAX_AMOUNT:,} minor units.")
    return int(amount)


def key_or_new(idempotency_key: str | None) -> str:
    key = uuid.uuid4().hex if idempotency_key is None else idempotency_key
    if not key or not all("!" <= each <= "~" for each in key):
        raise InputError("An idempotency key has 1 to 255 ASCII characters and no spaces.")
    return key
