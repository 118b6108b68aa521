"""The 95% intervals of a settled valuation's payouts, where asks may have left some out."""

from collections.abc import Sequence

from fedworth.engine import payout_intervals
from fedworth.valuation import Estimate


def intervals_among(
    result: Estimate, payouts: list[int], left_out: Sequence[bool]
) -> list[tuple[int, int]]:
    """They take it as given who is left out, so the others' shares grow to fill the pot."""
    positive, pot = result.values.clip(0), sum(payouts)
    kept = sum(value for value, out in zip(positive, left_out, strict=True) if not out)
    grown = round(pot * positive.sum() / kept) if any(left_out) and kept else pot
    return [
        (0, 0) if out else (low, min(high, pot))
        for (low, high), out in zip(payout_intervals(result, grown, payouts), left_out, strict=True)
    ]
