"""A finished valuation, local or a marketplace's, as a page and as a spreadsheet."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from itertools import repeat
from typing import Any

from fedworth.engine import Valuation
from fedworth.errors import InputError
from fedworth.model_scores import described
from fedworth.reports.valuation.findings import Findings, Money
from fedworth.spreadsheet import write_csv
from fedworth.valuation import PAYOUT_RULES
from fedworth.valuation.sharing import player_numbers


@dataclass(frozen=True, eq=False)
class Report(Findings):
    """Made by `fedworth.report`. Its methods are public, and its fields are not."""

    def to_html(self) -> bytes:
        """One page in UTF-8, which loads nothing else and runs no script."""
        # Only the page needs Jinja.
        from fedworth.reports.valuation.page import render

        return render(self).encode(errors="replace")

    def to_csv(self) -> bytes:
        """A row for each player, with money in major units. No name can become a formula."""
        estimate, count = self.estimate, len(self.players)
        low, high = estimate.interval().T
        # Each is read one cell at a time, since there may be millions of rows.
        columns: dict[str, Iterable[object]] = {
            "player": self.players,
            "rows": self.rows,
            "method": repeat(estimate.method, count),
            "value": map(float, estimate.values),
            "stderr": map(float, estimate.stderr),
            "value_low": map(float, low),
            "value_high": map(float, high),
        }
        if money := self.money:
            columns["payout"] = map(money.major, money.payouts)
            columns["payout_low"] = (money.major(least) for least, _ in money.intervals)
            columns["payout_high"] = (money.major(most) for _, most in money.intervals)
            if money.currency:
                columns["currency"] = repeat(money.currency, count)
        # Last, so that the first release's columns keep their places.
        columns["validation_stderr"] = map(float, estimate.validation_stderr)
        columns["weight"] = map(float, self.weights(estimate))
        columns["payout_rule"] = repeat(self.rule.name, count)
        return write_csv(list(columns), zip(*columns.values(), strict=True))


def report(valuation: Valuation) -> Report:
    """The report of what `fedworth.value` returned. It trains nothing."""
    if not isinstance(valuation, Valuation):
        raise InputError(
            f"`report` takes what `fedworth.value` returns, not {type(valuation).__name__}. "
            "For a marketplace's valuation, call the client's `report`."
        )
    money, base = None, valuation._base_rows
    budget, rule = valuation._budget, PAYOUT_RULES[valuation.payout_rule]
    if valuation.payouts and valuation.payout_intervals:
        money = Money(budget, valuation.payouts, valuation.payout_intervals)
    facts = describe_model(valuation._settings) | ({"Base": f"{base:,} rows"} if base else {})
    if valuation.folds:
        facts["Validation"] = f"The valued rows themselves, cross-fitted in {valuation.folds} folds"
    assert valuation._payees is not None
    return Report(
        "Local data",
        valuation.players,
        valuation.rows,
        valuation.estimate,
        player_numbers(valuation.players, valuation.copies),
        money,
        valuation._classes,
        facts,
        valuation.warnings,
        rule,
        cache(partial(valuation._payees.split, budget)),
        valuation.scores,
    )


def describe_model(settings: Mapping[str, Any]) -> dict[str, str]:
    """The report's lines for what `Settings.to_json` says of the model and its score."""
    parts = {key.title(): settings.get(key) for key in ("model", "backbone", "metric")}
    parts["Positive class"] = settings.get("positive")
    return {
        name: part if isinstance(part, str) else described(part)
        for name, part in parts.items()
        if part
    }
