"""Strict checks on parsed JSON, with messages that say where the fault is."""

from collections.abc import Collection, Mapping
from difflib import get_close_matches

from fedworth.errors import InputError
from fedworth.tables.cells.spelling import listed


def as_object(
    value: object, what: str, required: Collection[str], optional: Collection[str] = ()
) -> Mapping[str, object]:
    allowed = [*required, *optional]
    if not isinstance(value, Mapping):
        raise InputError(f"{what} must be an object with the keys {listed(allowed)}.")
    if unknown := [str(key) for key in value if key not in allowed]:
        meant = get_close_matches(unknown[0][:40].lower(), allowed, 1)
        remedy = f"Did you mean {listed(meant)}?" if meant else f"Use {listed(allowed)}."
        raise InputError(f"{what} has the unknown key {listed(unknown)}. {remedy}")
    if absent := [key for key in required if key not in value]:
        raise InputError(f"{what} lacks the key {listed(absent)}.")
    return value


def as_list(value: object, what: str, most: int) -> list[object]:
    if not isinstance(value, list | tuple):
        raise InputError(f"{what} must be a list, in square brackets.")
    if len(value) > most:
        raise InputError(f"{what} has {len(value):,} entries. The limit is {most:,}.")
    return list(value)


def as_text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise InputError(f"{what} must be a string: put it in quotes.")
    return value


def as_texts(value: object, what: str, most: int) -> tuple[str, ...]:
    return tuple(as_text(entry, f"{what}: each entry") for entry in as_list(value, what, most))


def as_number(value: object, what: str) -> float:
    # Whole numbers count: canonical JSON writes 1.0 as 1.
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 1e308:
        raise InputError(f"{what} must be a finite number, without quotes.")
    return float(value)


def as_numbers(value: object, what: str, most: int) -> tuple[float, ...]:
    return tuple(as_number(entry, f"{what}: each entry") for entry in as_list(value, what, most))
