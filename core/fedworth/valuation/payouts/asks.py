"""Asks: nobody's data is in a delivered model for less than its ask, or for nothing."""

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction

from fedworth.valuation.payouts.split import Forgone, Split, split_budget
from fedworth.valuation.sharing import Groups


def split_with_asks(
    budget: int,
    weights: Mapping[str, int],
    asks: Mapping[str, int],
    fee_basis_points: int = 0,
    groups: Groups = (),
) -> Split:
    """Split the pot. While a payout is 0 or under its ask, leave out the one that is the smallest
    part of its ask, ties by id, and split again among the rest. If nobody remains, refund all.

    Weights stay as they are. A group of copies goes as one, since whoever stayed would sell the
    same rows as the member who left.
    """
    group_of = {each: group for group in groups for each in group}
    staying = {each for each, weight in weights.items() if weight > 0}
    staying |= {member for each in staying for member in group_of.get(each, ())}
    forgone: dict[str, Forgone] = {}
    while True:
        rest = {each: weights[each] for each in staying}
        split = split_budget(budget, rest, fee_basis_points, [g for g in groups if g[0] in rest])
        short = [each for each, paid in split.payouts.items() if paid < max(asks[each], 1)]
        if not short:
            payouts = dict.fromkeys(weights, 0) | split.payouts
            return Split(payouts, split.fee, split.refund, weights, forgone)
        _, worst = min((Fraction(split.payouts[each], asks[each] or 1), each) for each in short)
        for each in group_of.get(worst, [worst]):
            cause = "copy" if each not in short else "ask" if asks[each] else "rounding"
            forgone[each] = Forgone(cause, split.payouts[each], split.pot, split.weight_sum)
            staying.remove(each)


def called_off(split: Split) -> Split:
    """The same valuation, when its model misses the order's conditions: nobody is paid."""
    forgone = {
        each: Forgone("conditions", split.payouts[each], split.pot, split.weight_sum)
        for each in split.paid
    }
    return replace(
        split,
        payouts=dict.fromkeys(split.payouts, 0),
        fee=0,
        refund=split.pot + split.fee + split.refund,
        forgone={**split.forgone, **forgone},
    )
