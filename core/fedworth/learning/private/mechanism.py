"""One player's moments, with noise. The guarantee rests on this file and on the encoding.

Two tables are neighbours if they are equally long and differ in one row.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from fedworth.learning.devices import chunks
from fedworth.learning.linear.model import with_intercept
from fedworth.learning.sites import Data
from fedworth.tables import Schema

GRID = 2**12
"""An encoded 1 as a whole number. Rounded sums could move by more than the sensitivity, and
floating-point noise leaks through its last bits, so everything here is a whole number."""
_ROWS_AT_ONCE = 2**13
"""Few enough that every partial sum is a whole number under 2**53, which float64 holds exactly."""


@dataclass(frozen=True)
class Mechanism:
    """A release is `XᵀX`'s lower triangle and then `label_weight · XᵀY`, in units of 1 / GRID²."""

    schema: Schema
    epsilon: float
    delta: float

    @property
    def size(self) -> int:
        width = self.schema.width + 1
        return width * (width + 1) // 2 + width * max(len(self.schema.classes), 1)

    @property
    def longest(self) -> int:
        """A row's greatest squared length, with its intercept."""
        return 1 + (len(self.schema.columns) or self.schema.width)

    @property
    def label_weight(self) -> int:
        """`XᵀY` adds little to the sensitivity and much to a value, so it is scaled up."""
        return max(1, math.isqrt(self.longest // 3))

    @property
    def sensitivity(self) -> float:
        """The most that replacing a row moves the whole release, in Euclidean length.

        Let a and b be the two rows with their intercepts, of squared length at most L. Let s be
        a · b, w the label's weight, and D the sum of (aᵢ² − bᵢ²)², to which a number adds at most
        1 and a text column 2. The triangle moves by a squared length of at most L² − s² + D / 2,
        and the products by w² · (2L + 2|s|). Their sum is largest at |s| = w².
        """
        diagonal = self.longest - 1 + sum(c.kind == "text" for c in self.schema.columns)
        squared = (self.longest + self.label_weight**2) ** 2 + diagonal / 2
        return math.nextafter(math.sqrt(squared), math.inf) * GRID**2

    @property
    def scale(self) -> float:
        """The noise's standard deviation."""
        return _least_scale(self.sensitivity, self.epsilon, self.delta)

    def exact(self, data: Data) -> NDArray[np.int64]:
        """The release before its noise, of rows that `Encoding.from_bounds(schema)` encoded."""
        below = np.tril_indices(self.schema.width + 1)
        total = np.zeros(self.size, np.int64)
        for rows in chunks(len(data.targets), _ROWS_AT_ONCE):
            part = Data(data.features[rows].cpu(), data.targets[rows].cpu(), data.classes)
            x, y = (
                np.rint(each.numpy() * GRID)
                for each in (
                    with_intercept(part.features, torch.float64),
                    part.truth(torch.float64),
                )
            )
            if not (abs(x).max() <= GRID and abs(y).max() <= GRID):
                raise ValueError("These rows were not encoded by the schema's bounds.")
            sums = [(x.T @ x)[below], self.label_weight * (x.T @ y).ravel()]
            total += np.concatenate(sums).astype(np.int64)
        return total

    def release(self, data: Data) -> NDArray[np.int64]:
        """Each call draws new noise, which nothing can seed, and costs (ε, δ) again."""
        return np.array(_gaussian(self.scale)(self.exact(data).tolist()), np.int64)


def _gaussian(scale: float) -> Any:
    """OpenDP's discrete Gaussian, with a privacy map from a sensitivity to ε at any δ."""
    # It takes seconds to import, and no other model needs it.
    from opendp import combinators, domains, measurements, metrics, mod

    mod.enable_features("contrib")
    integers = domains.vector_domain(domains.atom_domain(T="i64"))
    noise = measurements.make_gaussian(integers, metrics.l2_distance(T="f64"), scale)
    return combinators.make_zCDP_to_approxDP(noise)


@lru_cache(maxsize=64)
def _least_scale(sensitivity: float, epsilon: float, delta: float) -> float:
    """Only a scale that OpenDP's own map has passed is ever returned."""
    from opendp.mod import OpenDPException

    def enough(scale: float) -> bool:
        try:
            return bool(_gaussian(scale).map(sensitivity).epsilon(delta) <= epsilon)
        except OpenDPException as error:
            # The map overflows at an ε so large that it protects nothing.
            if error.variant != "Overflow":
                raise
            return False

    low, high = 0.0, sensitivity
    while not enough(high):
        low, high = high, 2 * high
    while high - low > 1e-6 * high:
        middle = (low + high) / 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high
