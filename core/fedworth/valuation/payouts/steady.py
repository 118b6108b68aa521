"""Pay by rows, moved as far as the measured values prove. `fedworth.steady` has the arithmetic."""

from collections.abc import Sequence

from fedworth.steady import RULE_ID, Basis, may_be_positive
from fedworth.valuation.payouts.rule import Owner, PayoutRule


def bases(owners: Sequence[Owner]) -> list[Basis]:
    helps = [may_be_positive(owner.loss_value, owner.loss_stderr) for owner in owners]
    possible = [may_be_positive(owner.value, owner.total_stderr) for owner in owners]
    value_sum = sum(max(owner.value, 0) for owner in owners)
    row_sum = sum(owner.rows for owner, counts in zip(owners, possible, strict=True) if counts)
    return [
        Basis(owner.value, owner.total_stderr, owner.rows, helping, value_sum, row_sum)
        for owner, helping in zip(owners, helps, strict=True)
    ]


STEADY = PayoutRule(
    name="steady",
    id=RULE_ID,
    weigh=lambda owners: [basis.weight for basis in bases(owners)],
    needs_losses=True,
    bases=bases,
    allows_for_error=True,
    summary="Each owner gets its share by rows, moved as far as its measured value proves.",
)
