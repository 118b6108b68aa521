"""Showing a quote, and a settled valuation."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from fedworth.model_scores import described
from fedworth_cli.printing import output
from fedworth_cli.printing.scores import say_scores
from fedworth_cli.printing.values import Line, say_legend, say_values
from fedworth_marketplace.money.currency import Currency

if TYPE_CHECKING:
    from fedworth_client import Quote, QuotedFile, Result

_MAX_LISTED = 20


def describe_quote(quote: "Quote", currency: Currency) -> str:
    effort = "Exact over coalitions, with" if quote.exact else "Sampled, with up to"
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
    if quote.list_price:
        money += f" The pool's list price is {currency.format(quote.list_price)}."
    facts = {
        "Validation set": quote.validation and _describe_file(quote.validation),
        "Your own rows": quote.base and _describe_file(quote.base),
        "Starts from": quote.start,
        "Contributors": f"{quote.contributors:,}, with {quote.online:,} online.",
        "Their names": _some(quote.contributor_names),
        "Required": ", ".join(quote.require),
        "Guarantee": quote.guarantee,
        "Model": described(quote.settings["model"]),
        "Payout rule": quote.payout_rule,
    }
    lines = [f"{name}: {fact}" for name, fact in facts.items() if fact]
    work = f"{effort} {quote.trainings:,} trainings in about {quote.rounds:,} rounds."
    return "\n".join([*lines, work, money])


def _describe_file(file: "QuotedFile") -> str:
    parts = {
        "By class": _some([f"{name}: {rows:,}" for name, rows in file.classes.items()]),
        "Ranges": _some([f"{name}: {file.span(ends)}" for name, ends in file.ranges.items()]),
    }
    lines = [f"{title}: {part}" for title, part in parts.items() if part]
    heading = f"{file.name}, {file.rows:,} row{'s' * (file.rows != 1)}"
    return "\n  ".join([heading, *lines, *file.notes])


def _some(items: list[str]) -> str:
    more = len(items) - _MAX_LISTED
    return "; ".join(items[:_MAX_LISTED]) + f"; and {more:,} more in --json" * (more > 0)


def result_document(settled: "Result") -> dict[str, Any]:
    """With `model` and `scores` where `fedworth value --json` has them."""
    scores = settled.scores and asdict(settled.scores) | {"note": settled.scores.note}
    return asdict(settled) | {"model": settled.chosen_model, "scores": scores}


def say_result(settled: "Result", currency: Currency) -> None:
    shares, summary, rule = settled.values, settled.summary, settled.payout_rule
    blank, sampled = [None] * len(shares), summary.get("exact") is False
    lines = map(
        Line,
        [share.name for share in shares],
        [share.rows for share in shares],
        [share.value for share in shares],
        summary.get("intervals") or blank,
        blank if rule == "proportional" else [share.weight for share in shares],
        [share.payout for share in shares],
        summary.get("payout_intervals") or blank,
    )
    totals = {"(operator's fee)": settled.fee, "(total)": settled.budget}
    say_values("contributor", list(lines), currency.number, totals)
    resampled = any(share.validation_stderr is not None for share in shares)
    say_legend(settled.method, rule, exact=not sampled, resampled=resampled, currency=currency.code)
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
