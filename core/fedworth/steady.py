"""The arithmetic of the payout rule `steady`, in integers, for settlements and receipts alike.

An owner gets its share by rows, moved as far as its measured value proves. One that is shown not
to help gets nothing.
"""

import math
from dataclasses import dataclass

RULE_ID = "steady-v1"
MAX_WEIGHT = 2**53 - 1
"""The largest integer that the log can hold."""
MAX_MARGIN = 2**60
"""Stands for an error that is unbounded."""


def margin(stderr: int | None) -> int:
    """One and a half standard errors. The true value is taken to lie so near the measured one."""
    return MAX_MARGIN if stderr is None else 3 * stderr // 2


def total_stderr(sampling: int | None, validation: int | None) -> int | None:
    if sampling is None or validation is None:
        return None
    return math.isqrt(sampling**2 + validation**2)


def may_be_positive(value: int, stderr: int | None) -> bool:
    return value + margin(stderr) > 0


@dataclass(frozen=True)
class Basis:
    """All that one owner's weight follows from. Values and errors are in units of 1e-12."""

    value: int
    stderr: int | None
    """From both the sampling of coalitions and the validation set."""
    rows: int
    """Distinct ones, up to the cap."""
    helps: bool
    """False if its value by log loss or squared error shows that it does not."""
    value_sum: int
    """Of all owners' positive values."""
    row_sum: int
    """Of the owners who may have a positive value."""

    @property
    def by_rows(self) -> int:
        return self.value_sum * self.rows // self.row_sum if self.row_sum else 0

    @property
    def weight(self) -> int:
        least, most = self.value - margin(self.stderr), self.value + margin(self.stderr)
        return max(0, min(max(self.by_rows, least), most, MAX_WEIGHT)) if self.helps else 0
