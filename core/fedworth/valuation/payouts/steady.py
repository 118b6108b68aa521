"""Pay by rows, moved as far as the measured values prove. `fedworth.steady` has the arithmetic."""

from collections.abc import Sequence
from dataclasses import replace

from fedworth.steady import RULE_ID, Basis, may_be_positive, may_help
from fedworth.valuation.payouts.rule import Owner, PayoutRule


def bases(owners: Sequence[Owner]) -> list[Basis]:
    by_loss = _by_value([replace(owner.by_loss or owner, rows=owner.rows) for owner in owners])
    return [
        replace(own, helps=may_help(loss.value, loss.stderr, share), loss_by_rows=share)
        for owner, own, loss in zip(owners, _by_value(owners), by_loss, strict=True)
        for share in [loss.by_rows if owner.by_loss else 0]
    ]


def _by_value(owners: Sequence[Owner]) -> list[Basis]:
    possible = [may_be_positive(owner.value, owner.total_stderr) for owner in owners]
    value_sum = sum(max(owner.value, 0) for owner in owners)
    row_sum = sum(owner.rows for owner, counts in zip(owners, possible, strict=True) if counts)
    return [
        Basis(owner.value, owner.total_stderr, owner.rows, True, value_sum, row_sum)
        for owner in owners
    ]


def _weigh(owners: Sequence[Owner]) -> list[int]:
    return [basis.weight for basis in bases(owners)]


STEADY = PayoutRule(
    name="steady",
    id=RULE_ID,
    weigh=_weigh,
    needs_losses=True,
    bases=bases,
    allows_for_error=True,
    summary="Each owner gets its share by rows, moved as far as its measured value proves.",
)
