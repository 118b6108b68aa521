"""Checks for the plain parameters that choose a method or a model.

They come from Python, the command line, HTTP and the network alike, so nothing is assumed
about their types.
"""

import dataclasses
import math
from collections.abc import Collection, Mapping
from numbers import Integral, Real
from types import UnionType
from typing import Any, TypeVar

from fedworth.errors import InputError

T = TypeVar("T")


def named(what: str, spec: object) -> tuple[object, dict[str, Any]]:
    """Split `"name"` or `{"name": ..., **parameters}` into the name and the parameters."""
    if isinstance(spec, str):
        return spec, {}
    if not isinstance(spec, Mapping) or "name" not in spec:
        raise InputError(f"A {what} is a name, or an object with `name` and its parameters.")
    return spec["name"], {key: value for key, value in spec.items() if key != "name"}


def build(kind: type[T], what: str, parameters: object) -> T:
    """Make the dataclass `kind` from a mapping, naming any key that is unknown or missing."""
    if not isinstance(parameters, Mapping):
        raise InputError(f"The parameters of {what} must be an object, not {parameters!r}.")
    fields = [field for field in dataclasses.fields(kind) if field.init]  # type: ignore[arg-type]
    only(what, parameters, [field.name for field in fields])
    for field in fields:
        required = field.default is field.default_factory is dataclasses.MISSING
        if required and field.name not in parameters:
            raise InputError(f"`{field.name}` is missing from {what}.")
    return kind(**parameters)


def only(what: str, given: Collection[str], known: Collection[str]) -> None:
    for key in given:
        if key not in known:
            takes = ", ".join(known) or "none"
            raise InputError(f"`{key}` is not a parameter of {what}. It takes: {takes}.")


def choice(name: str, value: object, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise InputError(f"Unknown {name} {value!r}. Choose one of: {', '.join(options)}.")
    return value


def of_type(name: str, value: object, kinds: type | UnionType, wanted: str) -> None:
    if not isinstance(value, kinds):
        raise InputError(f"`{name}` is {wanted}, not {type(value).__name__}.")


def callbacks(**given: object) -> None:
    for name, value in given.items():
        if value is not None and not callable(value):
            raise InputError(f"`{name}` is a function or None, not {type(value).__name__}.")


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"`{name}` must be true or false, not {value!r}.")
    return value


def whole(name: str, value: object, least: int = 1, most: int = 2**53 - 1) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise InputError(
            f"`{name}` must be a whole number from {least} to {most:,}, not {value!r}."
        )
    return int(value)


def number(name: str, value: object, *, zero: bool = False, below: float = 1e30) -> float:
    """A positive number under `below`. With `zero`, it may also be 0."""
    given = value if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if given < below and not given < 0 and (zero or given != 0):
        return float(given)
    bound = f" and below {below:g}" if below < 1e30 else ""
    raise InputError(
        f"`{name}` must be a number {'of 0 or more' if zero else 'above 0'}{bound}, not {value!r}."
    )
