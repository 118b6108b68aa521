"""The arithmetic of the payout rule `steady`, in integers, for settlements and receipts alike.

An owner gets its share by rows, moved as far as its measured value proves. One that is shown to be
worth under half of that share gets only what is proved.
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


def falls_short(value: int, stderr: int | None, by_rows: int) -> bool:
    """Whether an owner is shown to be worth under half of its share by rows.

    It then loses the benefit of the doubt, or a wide interval would pay for random rows.
    """
    return 2 * (value + margin(stderr)) < by_rows


def may_help(value: int, stderr: int | None, by_rows: int) -> bool:
    """From an owner's value by log loss or squared error, and its share of those by rows."""
    if falls_short(value, stderr, by_rows):
        return value - margin(stderr) > 0
    return may_be_positive(value, stderr)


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
    loss_by_rows: int = 0
    """Its share by rows of the values by loss, where those are others. `helps` follows from it."""

    @property
    def by_rows(self) -> int:
        return self.value_sum * self.rows // self.row_sum if self.row_sum else 0

    @property
    def falls_short(self) -> bool:
        return falls_short(self.value, self.stderr, self.by_rows)

    @property
    def weight(self) -> int:
        least, most = self.value - margin(self.stderr), self.value + margin(self.stderr)
        weight = least if self.falls_short else min(max(self.by_rows, least), most)
        return max(0, min(weight, MAX_WEIGHT)) if self.helps else 0
