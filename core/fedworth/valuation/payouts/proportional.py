"""Pay in proportion to the positive values."""

from collections.abc import Sequence

from fedworth.valuation.payouts.rule import Owner, PayoutRule


def _weigh(owners: Sequence[Owner]) -> list[int]:
    return [max(owner.value, 0) for owner in owners]


PROPORTIONAL = PayoutRule(
    name="proportional",
    id="largest-remainder-v1",
    weigh=_weigh,
    weight_label="your value",
    sum_label="the sum of all positive values",
    summary="The pot is split in proportion to the positive values.",
)
