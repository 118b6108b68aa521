"""δ-Shapley: the mean of a band of layers.

Watson et al., "Accelerated Shapley Value Approximation for Data Evaluation" (2023).
"""

import re
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from fedworth.errors import InputError
from fedworth.parameters import whole
from fedworth.valuation.arrays import Floats, Ints
from fedworth.valuation.methods.method import SemivalueMethod


def _band(key: str, value: object) -> str | tuple[int, int]:
    if isinstance(value, str):
        if value in ("mid", "low"):
            return value
        if ends := re.fullmatch(r"(\d{1,9})\.\.(\d{1,9})", value):
            value = [int(end) for end in ends.groups()]
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise InputError(f"A band is `mid`, `low`, or two sizes such as `3..5`, not {value!r}.")
    low, high = (whole(key, end) for end in value)
    if low > high:
        raise InputError(f"The band {low}..{high} is empty. Give the smaller size first.")
    return low, high


@dataclass(frozen=True)
class Delta(SemivalueMethod):
    name = "delta"
    title = "δ-Shapley"
    summary = "What each one adds to a middling group of others. Suits paying strangers."

    band: Annotated[str | tuple[int, int], _band] = "mid"

    def log_weights(self, k: Ints, n: int) -> Floats:
        low, high = self.band_for(n)
        return np.where((low <= k) & (k <= high), 0.0, -np.inf)

    def band_for(self, n: int) -> tuple[int, int]:
        if isinstance(self.band, str):
            mid = self.band == "mid"
            low, high = (-(-n // 3), 2 * n // 3) if mid else (-(-n // 5), 3 * n // 10)
            return low, max(low, high)
        low, high = self.band
        if high > n:
            raise InputError(
                f"The band {low}..{high} must end at the number of players, {n}, or less."
            )
        return low, high

    def heading(self, n: int) -> str:
        low, high = self.band_for(n)
        sizes = f"size {low:,}" if low == high else f"sizes {low:,}–{high:,}"
        return f"{self.title} ({sizes})"

    def warnings(self, n: int) -> list[str]:
        # The default band starts at 1 only among three players or fewer, who have no other middle.
        if self.band == "mid" or self.band_for(n)[0] > 1:
            return []
        return [
            "With this band, each one's data is partly scored alone, and not only by what it adds "
            "to the others'. A band that starts at 2 or more avoids that."
        ]
