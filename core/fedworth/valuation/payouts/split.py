"""From weights to money, in integers only, so that anyone gets the same cents."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from fedworth.errors import InputError

MAX_AMOUNT = 2**53 - 1
"""The largest integer that every JSON reader keeps exactly."""

UNITS_PER_VALUE = 10**12
BASIS_POINTS = 10_000


@dataclass(frozen=True)
class Forgone:
    """Why a positive weight is not paid, and the `amount` that it had when that was decided: its
    part of `weight_sum`, of the `pot`."""

    cause: str
    amount: int
    pot: int
    weight_sum: int


@dataclass(frozen=True)
class Split:
    """Where a budget goes, in minor units: payouts + fee + refund = budget."""

    payouts: dict[str, int]
    fee: int
    refund: int
    weights: Mapping[str, int]
    """What the payouts are in proportion to, but for those in `forgone`."""
    forgone: Mapping[str, Forgone] = field(default_factory=dict)

    @property
    def paid(self) -> list[str]:
        return [each for each, amount in self.payouts.items() if amount]

    @cached_property
    def pot(self) -> int:
        return sum(self.payouts.values())

    @cached_property
    def weight_sum(self) -> int:
        """Of those who share the pot."""
        return sum(max(self.weights[each], 0) for each in self.weights.keys() - self.forgone.keys())


def to_units(value: float) -> int:
    """A value as it is logged: an integer in units of 1e-12."""
    if not math.isfinite(value) or abs(value) * UNITS_PER_VALUE > MAX_AMOUNT:
        raise InputError(
            f"A value of {value} cannot be paid on: values must lie within "
            f"±{MAX_AMOUNT // UNITS_PER_VALUE}. Use a metric on a smaller scale."
        )
    return round(value * UNITS_PER_VALUE)


def stderr_units(stderr: float) -> int | None:
    """A standard error as it is logged. An unbounded one is None."""
    units = stderr * UNITS_PER_VALUE
    return round(units) if math.isfinite(units) and units <= MAX_AMOUNT else None


def split_budget(
    budget: int,
    weights: Mapping[str, int],
    fee_basis_points: int = 0,
    groups: Sequence[Sequence[str]] = (),
) -> Split:
    """Share a budget in proportion to the positive weights, by largest remainder.

    The fee is rounded down. Equal remainders go to the smaller id. If no weight is positive, the
    whole budget is refunded.

    Each of `groups` is paid as one, under its first id and on the sum of its weights, so that more
    members win no more remainders. They share that equally, and the first ones get the odd units.
    """
    if type(budget) is not int or not 0 <= budget <= MAX_AMOUNT:
        raise InputError(
            f"A budget is a whole number of minor units from 0 to {MAX_AMOUNT}, not {budget!r}."
        )
    if type(fee_basis_points) is not int or not 0 <= fee_basis_points <= BASIS_POINTS:
        raise InputError(
            f"A fee is a whole number of basis points from 0 to {BASIS_POINTS}, "
            f"not {fee_basis_points!r}."
        )
    merged = dict(weights)
    for group in groups:
        merged[group[0]] = sum(merged.pop(member) for member in group)
    positive = {player: weight for player, weight in merged.items() if weight > 0}
    payouts = dict.fromkeys(weights, 0)
    if not positive:
        return Split(payouts, fee=0, refund=budget, weights=weights)

    fee = budget * fee_basis_points // BASIS_POINTS
    pot, total = budget - fee, sum(positive.values())
    remainders = {}
    for player, weight in positive.items():
        payouts[player], remainders[player] = divmod(pot * weight, total)
    left_over = pot - sum(payouts.values())
    for player in sorted(positive, key=lambda player: (-remainders[player], player))[:left_over]:
        payouts[player] += 1
    for group in groups:
        part, odd = divmod(payouts[group[0]], len(group))
        payouts |= {member: part + (place < odd) for place, member in enumerate(group)}
    return Split(payouts, fee=fee, refund=0, weights=weights)
