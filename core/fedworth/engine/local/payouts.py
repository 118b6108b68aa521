"""Weights and payouts of local players, who may be millions of rows.

A payout rule makes objects for each owner, as the log needs. Beyond `MANY` players, the same rules
are worked out on arrays. Their weights may differ by a unit or two of 1e-12.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fedworth import steady
from fedworth.tables.cells.spelling import listed
from fedworth.valuation import Estimate, Split, owners_in, split_budget, to_units
from fedworth.valuation.arrays import Floats, Ints
from fedworth.valuation.payouts.proportional import PROPORTIONAL
from fedworth.valuation.payouts.rule import Owner, PayoutRule
from fedworth.valuation.payouts.split import UNITS_PER_VALUE
from fedworth.valuation.sharing import Groups

MANY = 5000


@dataclass(frozen=True, eq=False)
class Payees:
    rule: PayoutRule
    names: Sequence[str]
    rows: Ints
    """Distinct ones, up to the cap."""
    groups: Groups = ()

    def split(self, budget: int, result: Estimate) -> Split:
        weigh = _ON_ARRAYS.get(self.rule.id)
        if len(self.names) <= MANY or self.groups or not weigh:
            return self.rule.split(budget, self.owners(result), groups=self.groups)
        # Both raise unless these are numbers that can be paid on.
        to_units(float(np.abs(result.values).max()))
        split_budget(budget, {})
        weights = weigh(result, self.rows).astype(np.int64)
        payouts = _by_largest_remainder(budget, weights, self.names)
        paid, weighed = (dict(zip(self.names, a.tolist(), strict=True)) for a in (payouts, weights))
        return Split(paid, fee=0, refund=0 if weights.any() else budget, weights=weighed)

    def owners(self, result: Estimate) -> dict[str, Owner]:
        return owners_in(dict(zip(self.names, self.rows.tolist(), strict=True)), result)

    def barred_warnings(self, result: Estimate, weights: Floats) -> list[str]:
        """Of weights of 0 that the values and errors beside them do not explain."""
        if not (self.rule.needs_losses and result.by_loss):
            return []
        proved = _units(result.values) > _margins(result)
        barred = [self.names[at] for at in np.flatnonzero(proved & (weights == 0)).tolist()]
        if not barred:
            return []
        return [
            f"The payout rule `{self.rule.name}` gives no weight to {listed(barred, 5)}, despite a "
            "positive value. By log loss, or by squared error, that data is shown not to help. "
            "The rule `proportional` pays by the values alone."
        ]


def _units(numbers: Floats) -> Floats:
    return np.rint(numbers * UNITS_PER_VALUE)


def _margins(result: Estimate) -> Floats:
    """`steady.margin`, on arrays."""
    return np.floor(1.5 * _units(result.total_stderr))


def _steady(result: Estimate, rows: Ints) -> Floats:
    def bounds(found: Estimate) -> tuple[Floats, Floats, Floats, NDArray[np.bool_]]:
        values, margins = _units(found.values), _margins(found)
        least, most = values - margins, values + margins
        counted = rows[most > 0].sum()
        by_rows = np.floor(values.clip(min=0).sum() * rows / (counted or np.inf))
        return least, most, by_rows, 2 * most < by_rows

    least, most, by_rows, falls_short = bounds(result)
    weights = np.where(falls_short, least, by_rows.clip(least, most)).clip(0, steady.MAX_WEIGHT)
    if result.by_loss:
        least, most, _, falls_short = bounds(result.by_loss)
    return np.asarray(weights * (np.where(falls_short, least, most) > 0))


_ON_ARRAYS: dict[str, Callable[[Estimate, Ints], Floats]] = {
    PROPORTIONAL.id: lambda result, rows: _units(result.values).clip(min=0),
    steady.RULE_ID: _steady,
}
"""By a rule's id, since what an id computes never changes."""


def _by_largest_remainder(pot: int, weights: Ints, names: Sequence[str]) -> Ints:
    payouts, paid = np.zeros(len(weights), np.int64), np.flatnonzero(weights)
    if not len(paid):
        return payouts
    # Python's integers, since these products pass 64 bits.
    exact = weights[paid].astype(object)
    products, total = exact * pot, exact.sum()
    payouts[paid], remainders = products // total, (products % total).astype(np.float64)
    if left_over := pot - int(payouts.sum()):
        least = np.partition(remainders, -left_over)[-left_over]
        above = paid[remainders > least]
        tied = sorted(paid[remainders == least].tolist(), key=names.__getitem__)
        payouts[above] += 1
        payouts[tied[: left_over - len(above)]] += 1
    return payouts
