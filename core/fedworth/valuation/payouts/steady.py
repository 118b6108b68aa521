"""Pay by rows, moved as far as the measured values prove. `fedworth.steady` has the arithmetic."""

from collections.abc import Sequence

from fedworth.steady import Basis, margin
from fedworth.valuation.payouts.rule import Owner, PayoutRule


def bases(owners: Sequence[Owner]) -> list[Basis]:
    helps = [owner.loss_value + margin(owner.loss_stderr) > 0 for owner in owners]
    possible = [owner.value + margin(owner.total_stderr) > 0 for owner in owners]
    value_sum = sum(max(owner.value, 0) for owner in owners)
    row_sum = sum(owner.rows for owner, counts in zip(owners, possible, strict=True) if counts)
    return [
        Basis(owner.value, owner.total_stderr, owner.rows, helping, value_sum, row_sum)
        for owner, helping in zip(owners, helps, strict=True)
    ]


STEADY = PayoutRule(
    name="steady",
    id="steady-v1",
    weigh=lambda owners: [basis.weight for basis in bases(owners)],
    needs_losses=True,
)
