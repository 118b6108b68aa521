"""The table of values and payouts, local or a marketplace's. It fits 80 columns."""

import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from fedworth_cli.printing import output

_WIDTH = 80


@dataclass(frozen=True)
class Line:
    name: str
    rows: int
    value: float
    interval: Sequence[float | None] | None
    weight: float | None
    payout: int | None
    payout_interval: Sequence[int] | None


def say_values(
    who: str, lines: Sequence[Line], money: Callable[[int], str], totals: Mapping[str, int]
) -> None:
    """`totals` go under the payouts. A column that would tell nothing is left out."""
    largest = max(abs(line.value) for line in lines) or 1
    places = min(max(2 - math.floor(math.log10(largest)), 4), 12)

    def figure(number: float | None) -> str:
        return "unknown" if number is None else f"{number:z.{places}f}"

    margins = [_margin(line.interval) for line in lines]
    columns = {
        who: [line.name for line in lines],
        "rows": [f"{line.rows:,}" for line in lines],
        "value": [figure(line.value) for line in lines],
    }
    if uncertain := any(margin != 0 for margin in margins):
        columns["± 95%"] = list(map(figure, margins))
    if any(line.weight is not None for line in lines):
        columns["weight"] = [figure(line.weight) for line in lines]
    if payouts := [money(line.payout) for line in lines if line.payout is not None]:
        columns["payout"] = payouts
    ranges = [line.payout_interval for line in lines if line.payout_interval]
    if uncertain and ranges:
        columns["95% of payout"] = [" to ".join(map(money, ends)) for ends in ranges]
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    for label, amount in totals.items():
        if amount:
            cells = {who: label, "payout": money(amount)}
            rows.append([cells.get(heading, "") for heading in columns])
    output.say_table(list(columns), rows, tight=True)


def say_legend(
    method: str,
    rule: str,
    *,
    exact: bool,
    resampled: bool,
    currency: str = "",
    chance: str | None = None,
    more: Sequence[str] = (),
) -> None:
    """`resampled` tells whether the errors count the validation set, and `chance` what they count
    where that is something else. `more` are sentences about the values."""
    from fedworth.valuation import PAYOUT_RULES

    sources = ["the sampling of coalitions"] * (not exact) + ["the validation set"] * resampled
    sources = [chance] if chance else sources
    sentences = [f"These are {method} values{', exact over coalitions' * exact}.", *more]
    if sources:
        sentences.append(f"The 95% intervals allow for chance in {' and '.join(sources)}.")
    sentences.append(f"The payout rule is `{rule}`.")
    # A later server may have a rule that this release does not know.
    if rule in PAYOUT_RULES:
        sentences.append(PAYOUT_RULES[rule].summary)
    if currency:
        sentences.append(f"Amounts are in {currency}.")
    output.say("\n" + textwrap.fill(" ".join(filter(None, sentences)), _WIDTH))


def _margin(interval: Sequence[float | None] | None) -> float | None:
    low, high = interval or (0, 0)
    return None if low is None or high is None else (high - low) / 2
