"""The 95% intervals of shares and payouts, where asks may have left some owners out."""

from collections.abc import Sequence

from fedworth.engine.run import payout_intervals
from fedworth.valuation import Estimate


def intervals_among(
    result: Estimate, payouts: list[int], left_out: Sequence[bool]
) -> list[tuple[int, int]]:
    """They take it as given who is left out, so the others' shares grow to fill the pot."""
    pot = sum(payouts)
    grown = round(pot * growth(result, left_out))
    return [
        (0, 0) if out else (low, min(high, pot))
        for (low, high), out in zip(payout_intervals(result, grown, payouts), left_out, strict=True)
    ]


def growth(result: Estimate, left_out: Sequence[bool]) -> float:
    """The factor by which the shares of those who remain grow."""
    if not any(left_out):
        return 1
    positive = result.values.clip(0)
    kept = sum(value for value, out in zip(positive, left_out, strict=True) if not out)
    return float(positive.sum() / kept) if kept else 1
