import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedworth.valuation import PAYOUT_RULES
from fedworth.valuation.payouts.rule import Owner

STEADY, PROPORTIONAL = PAYOUT_RULES["steady"], PAYOUT_RULES["proportional"]
ERRORS = st.integers(0, 10**11)
OWNERS = st.lists(
    st.builds(Owner, st.integers(-(10**11), 10**12), ERRORS, st.integers(1, 10**6), ERRORS),
    min_size=1,
    max_size=8,
)


def paid(rule, *owners):
    return list(rule.split(1000, dict(zip("abcdefgh", owners, strict=False))).payouts.values())


@given(OWNERS)
def test_the_weights_are_the_formulas(owners):
    m, r = np.array([[owner.value, owner.rows] for owner in owners], float).T
    s = np.array([np.hypot(owner.stderr, owner.validation_stderr) for owner in owners])
    possible = m + 1.5 * s > 0
    rate = m.clip(0).sum() / max(r[possible].sum(), 1)
    within = np.clip(rate * r, m - 1.5 * s, m + 1.5 * s)
    expected = np.where(m + 1.5 * s < rate * r / 2, m - 1.5 * s, within).clip(0)
    assert STEADY.weigh(owners) == pytest.approx(expected, abs=3)


@given(OWNERS)
def test_without_errors_it_is_proportional(owners):
    sure = [Owner(owner.value, 0, owner.rows) for owner in owners]
    assert paid(STEADY, *sure) == paid(PROPORTIONAL, *sure)


def test_values_within_their_noise_pay_by_rows():
    owners = [Owner(value, 0, rows, 500) for value, rows in ((900, 5), (-100, 2), (100, 3))]
    assert paid(STEADY, *owners) == [500, 200, 300]
    assert paid(STEADY, Owner(7, None, 1), Owner(-7, None, 3)) == [167, 833]


def test_an_owner_who_is_shown_not_to_help_gets_nothing_whatever_its_value():
    harms, may_help = Owner(-16, 6, 1, 8), Owner(-14, 6, 1, 8)
    assert paid(STEADY, Owner(900, 0, 1, 0, harms), Owner(100, 0, 1, 0, may_help)) == [0, 1000]


def test_an_owner_worth_under_half_its_share_by_rows_gets_only_what_is_proved():
    def weight(value, error):
        return STEADY.weigh([Owner(value, 0, 1, error), Owner(2000 - value, 0, 1)])[0]

    assert [weight(200, 200), weight(199, 200), weight(300, 100)] == [500, 0, 150]


def test_by_loss_that_bars_an_owner_of_whom_nothing_is_proved():
    def weight(value, error):
        losses = Owner(value, 0, 1, error), Owner(2000 - value, 0, 1)
        return STEADY.weigh([Owner(7, 0, 1, 0, each) for each in losses])[0]

    assert [weight(200, 200), weight(199, 200), weight(300, 100)] == [7, 0, 7]


def test_copies_are_weighed_as_the_one_that_was_trained_on():
    whole, half = Owner(400, 0, 10, 200), Owner(200, 0, 10, 100)
    other = Owner(600, 0, 30, 200)
    merged = STEADY.split(1000, {"a": half, "b": other, "c": half}, groups=[["a", "c"]]).payouts
    assert [merged["a"] + merged["c"], merged["b"]] == paid(STEADY, whole, other)
