from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedworth import InputError
from fedworth.valuation import MAX_AMOUNT, split_budget, to_units

values = st.dictionaries(st.text("abc", max_size=3), st.integers(-(10**13), 10**13), max_size=12)


@given(st.integers(0, MAX_AMOUNT), values, st.integers(0, 10_000))
def test_every_cent_is_accounted_for_and_each_payout_is_its_share_rounded(budget, units, fee):
    split = split_budget(budget, units, fee)
    assert sum(split.payouts.values()) + split.fee + split.refund == budget
    total = sum(max(value, 0) for value in units.values())
    assert (split.fee, split.refund) == ((budget * fee // 10_000, 0) if total else (0, budget))
    for player, value in units.items():
        share = Fraction((budget - split.fee) * max(value, 0), total or 1)
        assert abs(split.payouts[player] - share) < 1


def test_spare_cents_go_to_the_largest_remainders_then_to_the_smaller_id():
    assert split_budget(10, {"a": 14, "b": 37, "c": 49}).payouts == {"a": 1, "b": 4, "c": 5}
    tied = split_budget(103, {"c": 1, "b": 1, "a": 1, "d": -5}, fee_basis_points=250)
    assert (tied.payouts, tied.fee, tied.refund) == ({"a": 34, "b": 34, "c": 33, "d": 0}, 2, 0)


@pytest.mark.parametrize("budget", [-1, 1.5, True, 2**53, float("nan")])
def test_a_budget_is_whole_minor_units(budget):
    with pytest.raises(InputError, match="whole number of minor units"):
        split_budget(budget, {"a": 1})


@pytest.mark.parametrize("value", [float("nan"), float("inf"), 1e4])
def test_a_value_that_cannot_be_logged_is_refused(value):
    with pytest.raises(InputError, match="cannot be paid on"):
        to_units(value)
