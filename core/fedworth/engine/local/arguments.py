"""The types of the arguments that `value` and `evaluate` share, which nothing else checks."""

from collections.abc import Iterable
from numbers import Integral

import numpy as np

from fedworth.parameters import of_type

_COLUMN = "a column's name, as text"


def check_switches(**given: object) -> None:
    """The first release took 1 and None for these."""
    for name, value in given.items():
        of_type(name, value, Integral | np.bool_ | None, "True or False")


def check_columns(**given: object) -> None:
    for name, value in given.items():
        of_type(name, value, str | None, _COLUMN)


def column_names(name: str, given: object) -> list[str]:
    """From one name, or from any number of them."""
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for each in names:
        of_type(name, each, str, f"{_COLUMN}, or a list of them")
    return list(map(str, names))
