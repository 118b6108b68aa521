"""Names for the arrays that pass through this package."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Bools: TypeAlias = NDArray[np.bool_]
Ints: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]

Game: TypeAlias = Callable[[Bools], ArrayLike]
"""From `[coalitions, players]` to a utility each; class-wise, to `[coalitions, classes]`."""


def magnitude(numbers: Floats) -> float:
    """A power of two near the largest number. Dividing by it is exact, and makes squares safe."""
    return math.ldexp(1, math.frexp(np.abs(numbers).max())[1])


def length(numbers: Floats) -> float:
    """The Euclidean norm, also of numbers whose squares would overflow or vanish."""
    unit = magnitude(numbers)
    return float(np.linalg.norm(numbers / unit)) * unit


def groups(labels: Ints) -> list[Ints]:
    """The positions of each distinct label, in the order of the labels."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(order) else []
