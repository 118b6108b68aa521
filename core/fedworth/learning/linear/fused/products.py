"""Products with chosen rows of a matrix, which are read where they lie.

BLAS would first copy them, and at these sizes that takes as long as the product. Both kernels
work on four rows and two outputs at a time, which fills the registers.

`rows` is `[all rows, width]`, with a width that is a multiple of the lanes. `chosen` has a
multiple of four numbers. `weights` is `[outputs, width]`, flat or not, and `amounts` is
`[outputs, at least chosen]`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedworth.learning.linear.fused.simd import BYTES, full, load, store, store_sums
from fedworth.learning.trees.compiling import inner

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.int64]


@inner
def _four_starts(rows: Floats, chosen: Ints, at: int) -> tuple[int, int, int, int]:
    w = rows.shape[1]
    return chosen[at] * w, chosen[at + 1] * w, chosen[at + 2] * w, chosen[at + 3] * w


@inner
def _four(rows: Floats, starts: tuple[int, int, int, int], column: int) -> tuple[Any, ...]:
    a, b, c, d = starts
    return (
        load(rows, a + column),
        load(rows, b + column),
        load(rows, c + column),
        load(rows, d + column),
    )


@inner
def _plus(sums: tuple[Any, ...], x: tuple[Any, ...], weight: Any) -> tuple[Any, ...]:
    a, b, c, d = sums
    return a + x[0] * weight, b + x[1] * weight, c + x[2] * weight, d + x[3] * weight


@inner
def project(weights: Floats, rows: Floats, chosen: Ints, amounts: Floats) -> None:
    """amounts = weights @ rows[chosen].T"""
    (outputs, room), width, lanes = amounts.shape, rows.shape[1], BYTES // rows.itemsize
    zero = full(rows, 0)
    for at in range(0, len(chosen), 4):
        starts = _four_starts(rows, chosen, at)
        for output in range(0, outputs - 1, 2):
            first = second = (zero, zero, zero, zero)
            for column in range(0, width, lanes):
                x = _four(rows, starts, column)
                first = _plus(first, x, load(weights, output * width + column))
                second = _plus(second, x, load(weights, (output + 1) * width + column))
            store_sums(amounts, output * room + at, first)
            store_sums(amounts, (output + 1) * room + at, second)
        if outputs % 2:
            last = (zero, zero, zero, zero)
            for column in range(0, width, lanes):
                weight = load(weights, (outputs - 1) * width + column)
                last = _plus(last, _four(rows, starts, column), weight)
            store_sums(amounts, (outputs - 1) * room + at, last)


@inner
def _four_amounts(amounts: Floats, output: int, at: int) -> tuple[Any, ...]:
    return (
        full(amounts, amounts[output, at]),
        full(amounts, amounts[output, at + 1]),
        full(amounts, amounts[output, at + 2]),
        full(amounts, amounts[output, at + 3]),
    )


@inner
def _add(weights: Floats, at: int, x: tuple[Any, ...], by: tuple[Any, ...]) -> None:
    before = load(weights, at)
    store(weights, at, before + x[0] * by[0] + x[1] * by[1] + x[2] * by[2] + x[3] * by[3])


@inner
def accumulate(weights: Floats, rows: Floats, chosen: Ints, amounts: Floats) -> None:
    """weights += amounts @ rows[chosen]"""
    outputs, width, lanes = len(amounts), rows.shape[1], BYTES // rows.itemsize
    for at in range(0, len(chosen), 4):
        starts = _four_starts(rows, chosen, at)
        for output in range(0, outputs - 1, 2):
            first = _four_amounts(amounts, output, at)
            second = _four_amounts(amounts, output + 1, at)
            for column in range(0, width, lanes):
                x = _four(rows, starts, column)
                _add(weights, output * width + column, x, first)
                _add(weights, (output + 1) * width + column, x, second)
        if outputs % 2:
            last = _four_amounts(amounts, outputs - 1, at)
            for column in range(0, width, lanes):
                _add(weights, (outputs - 1) * width + column, _four(rows, starts, column), last)
