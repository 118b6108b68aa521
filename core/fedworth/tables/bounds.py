"""Public bounds: the least and most of a number or date, as a schema states them."""

from collections.abc import Mapping
from datetime import date, timedelta
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

import numpy as np
from numpy.typing import NDArray

from fedworth.errors import InputError
from fedworth.tables.limits import MAX_MAGNITUDE

Bounds = tuple[float, float]
"""Least and most. Of a date, in whole days since 1970."""

_EPOCH = date(1970, 1, 1)
_FIRST_DAY, _LAST_DAY = (date.min - _EPOCH).days, (date.max - _EPOCH).days
_WIDEST = 10 * MAX_MAGNITUDE


def check_bounds(bounds: Bounds, what: str, *, dates: bool) -> None:
    least, most = bounds
    if not (abs(least) <= _WIDEST and abs(most) <= _WIDEST):
        raise InputError(f"{what}: its bounds must lie within ±{_WIDEST:g}.")
    if not (most - least) / 2 > 0:
        raise InputError(f"{what}: its least must be below its most.")
    if dates and not all(day % 1 == 0 and _FIRST_DAY <= day <= _LAST_DAY for day in bounds):
        raise InputError(f"{what}: its bounds must be whole days of the calendar.")


def suggest_bounds(values: NDArray[np.float64], *, dates: bool) -> Bounds | None:
    """Round figures around the values, so that a schema does not publish one person's number."""
    ends = np.array([each.reduce(values, initial=np.nan) for each in (np.fmin, np.fmax)])
    if np.isnan(ends).any():
        return None
    if dates:
        days = np.floor(ends).clip(_FIRST_DAY, _LAST_DAY)
        first, last = (_EPOCH + timedelta(day) for day in days.tolist())
        end = date(last.year + 1, 1, 1) if last.year < date.max.year else date.max
        return float((date(first.year, 1, 1) - _EPOCH).days), float((end - _EPOCH).days)
    low, high = (Decimal(repr(end)) for end in ends.tolist())
    step = Decimal(1).scaleb(max((high - low or high or Decimal(1)).adjusted(), -100))
    least = (low / step).to_integral_value(ROUND_FLOOR)
    most = max((high / step).to_integral_value(ROUND_CEILING), least + 1)
    return float(least * step) + 0.0, float(most * step) + 0.0


def bounds_to_json(bounds: Bounds | None, *, dates: bool, prefix: str = "") -> dict[str, object]:
    def shown(bound: float) -> object:
        if dates:
            return (_EPOCH + timedelta(bound)).isoformat()
        return int(bound) if bound % 1 == 0 and abs(bound) < 2**53 else bound

    return dict(zip(_keys(prefix), map(shown, bounds), strict=True)) if bounds else {}


def bounds_from_json(
    fields: Mapping[str, object], what: str, *, dates: bool, prefix: str = ""
) -> Bounds | None:
    keys = _keys(prefix)
    given = [key for key in keys if fields.get(key) is not None]
    if not given:
        return None
    if len(given) == 1:
        raise InputError(
            f"{what} has only '{given[0]}'. Give both '{keys[0]}' and '{keys[1]}', or neither."
        )
    least, most = ((_day if dates else _number)(fields[k], f"{what}: '{k}'") for k in keys)
    return least, most


def _keys(prefix: str) -> tuple[str, str]:
    return f"{prefix}least", f"{prefix}most"


def _number(value: object, what: str) -> float:
    if not isinstance(value, float):
        raise InputError(f"{what} must be a finite number, without quotes.")
    return value


def _day(value: object, what: str) -> float:
    try:
        return float((date.fromisoformat(value) - _EPOCH).days)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise InputError(f'{what} must be a date in quotes, like "2024-01-31".') from None
