"""Showing a quote, and a settled valuation."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from fedworth.model_scores import described
from fedworth_cli.printing import output
from fedworth_cli.printing.scores import say_scores
from fedworth_marketplace.money.currency import Currency

if TYPE_CHECKING:
    from fedworth_client import Quote, Result


def describe_quote(quote: "Quote", currency: Currency) -> str:
    effort = "Exact, with" if quote.exact else "Sampled, with up to"
    if quote.fee is None or quote.pot is None:
        money = (
            f"Budgets start at {currency.format(quote.least_budget)}, and the operator's fee is "
            f"{quote.fee_basis_points / 100:g}%."
        )
    else:
        money = (
            f"Contributors get {currency.format(quote.pot)}, and the operator's fee is "
            f"{currency.format(quote.fee)}."
        )
    return (
        f"Contributors: {quote.contributors:,}, with {quote.online:,} online.\n"
        f"Model: {described(quote.settings['model'])}\n"
        f"{effort} {quote.trainings:,} trainings in about {quote.rounds:,} rounds.\n{money}"
    )


def result_document(settled: "Result") -> dict[str, Any]:
    """With `model` and `scores` where `fedworth value --json` has them."""
    scores = settled.scores and asdict(settled.scores) | {"note": settled.scores.note}
    return asdict(settled) | {"model": settled.chosen_model, "scores": scores}


def say_result(settled: "Result", currency: Currency) -> None:
    shares, summary, money = settled.values, settled.summary, currency.number
    payout = f"payout ({currency.code})"
    columns = {
        "contributor": [share.name for share in shares],
        "rows": [f"{share.rows:,}" for share in shares],
        f"{settled.method} value": [f"{share.value:.6f}" for share in shares],
        "stderr": ["unknown" if each.stderr is None else f"{each.stderr:.6f}" for each in shares],
    }
    sampled = summary.get("exact") is False
    if sampled:
        columns["95% interval"] = [
            "unknown" if None in (low, high) else f"{low:.6f} to {high:.6f}"
            for low, high in summary["intervals"]
        ]
    columns[payout] = [money(share.payout) for share in shares]
    if sampled:
        columns["95% of payout"] = [
            f"{money(low)} to {money(high)}" for low, high in summary["payout_intervals"]
        ]
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    for label, amount in (("(operator's fee)", settled.fee), ("(total)", settled.budget)):
        if amount:
            cells = {"contributor": label, payout: money(amount)}
            rows.append([cells.get(heading, "") for heading in columns])
    output.say_table(list(columns), rows)
    if settled.chosen_model:
        say_scores(settled.scores, settled.chosen_model)
    if sampled and summary["trainings"]:
        output.note(f"The values are estimates from {summary['trainings']:,} trainings.")
    # A guarantee that does not hold is among the warnings.
    if summary.get("guaranteed"):
        output.note("The guarantee holds.")
    for warning in summary.get("warnings", []):
        output.note(f"Warning: {warning}")
    if settled.licence:
        output.note(f"The model's licence: {settled.licence}")
