"""A whole new payout rule in one file: those who helped are paid by their rows."""

from fedworth.valuation import PAYOUT_RULES
from fedworth.valuation.payouts.rule import PayoutRule

BY_ROWS = PayoutRule(
    name="by_rows",
    id="by-rows-v1",
    weigh=lambda owners: [owner.rows * 10**9 * (owner.value > 0) for owner in owners],
)


def register(monkeypatch):
    """Until the test ends."""
    monkeypatch.setitem(PAYOUT_RULES, BY_ROWS.name, BY_ROWS)
