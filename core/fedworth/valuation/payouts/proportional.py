"""Pay in proportion to the positive values."""

from fedworth.valuation.payouts.rule import PayoutRule

PROPORTIONAL = PayoutRule(
    name="proportional",
    id="largest-remainder-v1",
    weigh=lambda owners: [max(owner.value, 0) for owner in owners],
    weight_label="your value",
    sum_label="the sum of all positive values",
    summary="The pot is split in proportion to the positive values.",
)
