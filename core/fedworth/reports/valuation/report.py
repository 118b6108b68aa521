"""A finished valuation, local or a marketplace's, as a page and as a spreadsheet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fedworth.engine import Valuation
from fedworth.errors import InputError
from fedworth.model_scores import described
from fedworth.reports.valuation.findings import Findings, Money
from fedworth.spreadsheet import write_csv
from fedworth.valuation import PAYOUT_RULES, Estimate, Split
from fedworth.valuation.payouts.rule import owners_in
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
        low, high = self.estimate.interval().T.tolist()
        columns: dict[str, Sequence[object]] = {
            "player": self.players,
            "rows": self.rows,
            "method": [self.estimate.method] * len(self.players),
            "value": self.estimate.values.tolist(),
            "stderr": self.estimate.stderr.tolist(),
            "value_low": low,
            "value_high": high,
        }
        if money := self.money:
            amounts = money.payouts, *zip(*money.intervals, strict=True)
            for name, column in zip(("payout", "payout_low", "payout_high"), amounts, strict=True):
                columns[name] = [money.major(amount) for amount in column]
            if money.currency:
                columns["currency"] = [money.currency] * len(self.players)
        # Last, so that the first release's columns keep their places.
        columns["validation_stderr"] = self.estimate.validation_stderr.tolist()
        columns["weight"] = self.weights(self.estimate).tolist()
        columns["payout_rule"] = [self.rule.name] * len(self.players)
        return write_csv(list(columns), zip(*columns.values(), strict=True))


def report(valuation: Valuation) -> Report:
    """The report of what `fedworth.value` returned. It trains nothing."""
    if not isinstance(valuation, Valuation):
        raise InputError(
            f"`report` takes what `fedworth.value` returns, not {type(valuation).__name__}. "
            "For a marketplace's valuation, call the client's `report`."
        )
    money, base = None, valuation._base_rows
    budget, rule = sum(valuation.payouts or ()), PAYOUT_RULES[valuation.payout_rule]
    if valuation.payouts and valuation.payout_intervals:
        money = Money(budget, valuation.payouts, valuation.payout_intervals)
    rows = {name: owner.rows for name, owner in valuation._owners.items()}

    def split(found: Estimate) -> Split:
        return rule.split(budget, owners_in(rows, found), groups=valuation.copies)

    return Report(
        "Local data",
        valuation.players,
        valuation.rows,
        valuation.estimate,
        player_numbers(valuation.players, valuation.copies),
        money,
        valuation._classes,
        describe_model(valuation._settings) | ({"Base": f"{base:,} rows"} if base else {}),
        valuation.warnings,
        rule,
        split,
        valuation.scores,
    )


def describe_model(settings: Mapping[str, Any]) -> dict[str, str]:
    """The report's lines for what `Settings.to_json` says of the model and its score."""
    parts = {key.title(): settings.get(key) for key in ("model", "backbone", "metric")}
    return {
        name: part if isinstance(part, str) else described(part)
        for name, part in parts.items()
        if part
    }
