"""Showing verified receipts."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from fedworth.steady import Basis, margin
from fedworth_cli.printing import output
from fedworth_marketplace.money.currency import Currency

if TYPE_CHECKING:
    from fedworth.proofs import Receipt


def say_receipts(receipts: Sequence["Receipt"], *, as_json: bool) -> None:
    if as_json:
        output.say_json([_document(receipt) for receipt in receipts])
        return
    if not receipts:
        output.say(
            "No receipts are kept here. One comes with each valuation that you take part in."
        )
        return
    currency = Currency(receipts[0].currency, receipts[0].decimals)
    output.say_table(
        ["entry", "time", "valuation", "value", "weight", "all weights", "pot", "ask", "paid"],
        (
            [
                str(receipt.entry),
                receipt.time,
                receipt.valuation,
                _number(receipt.value),
                _number(receipt.weight),
                _number(receipt.positive_sum),
                currency.number((receipt.left_out or receipt).pot),
                currency.number(receipt.ask),
                currency.number(receipt.amount),
            ]
            for receipt in receipts
        ),
        left=3,
    )
    for receipt in receipts:
        if receipt.basis:
            output.say(f"Entry {receipt.entry}: {_steps(receipt.basis, receipt.shared_by)}")
        if receipt.left_out:
            output.say(f"Entry {receipt.entry}: {outcome(receipt)}")
    if replayable := [str(each.entry) for each in receipts if each.challenged]:
        output.say(
            f"An auditor can replay the scores behind entry {', '.join(replayable)}, while the "
            "buyer's validation set is kept."
        )
    if unchallenged := [str(each.entry) for each in receipts if not each.challenged]:
        output.say(f"The scores behind entry {', '.join(unchallenged)} cannot be replayed.")
    owners = ", ".join(sorted({receipt.contributor for receipt in receipts}))
    total = currency.format(sum(receipt.amount for receipt in receipts))
    holds = "The receipt holds" if len(receipts) == 1 else f"All {len(receipts):,} receipts hold"
    output.say(f"{holds}: {total} for {owners}, in the log of {receipts[0].checkpoint.origin}.")


def outcome(receipt: "Receipt") -> str:
    """What the contributor was paid, or why it was not."""
    money = Currency(receipt.currency, receipt.decimals).format
    if receipt.left_out:
        return receipt.left_out.why(receipt.ask, money)
    if receipt.weight:
        return f"You were paid {money(receipt.amount)} of {money(receipt.pot)}."
    return "Your data did not help on the buyer's validation set, so it was not paid or delivered."


def _steps(basis: Basis, shared_by: int) -> str:
    """From the measured value to the weight, under `steady`."""
    if not basis.helps:
        return "the value by loss shows that these rows do not help, so the weight is 0."
    measured = f"{_number(basis.value)} with an unbounded error"
    if basis.stderr is not None:
        measured = f"{_number(basis.value)} ± {_number(margin(basis.stderr))}"
    parts = f", in equal parts for {shared_by} contributors with the same rows" * (shared_by > 1)
    held = "Held to the measured"
    if basis.falls_short:
        held = "That is over twice the most that the value can be. As the least of the measured"
    return (
        f"{basis.rows:,} of {basis.row_sum:,} rows are worth {_number(basis.by_rows)} of the "
        f"{_number(basis.value_sum)} that all added. {held} {measured}, the weight "
        f"is {_number(basis.weight)}{parts}."
    )


def _number(units: int) -> str:
    return f"{units / 1e12:.6g}"


def _document(receipt: "Receipt") -> dict[str, object]:
    fields = {k: v for k, v in asdict(receipt).items() if k not in ("checkpoint", "text")}
    # Text, as in the log, since sums may be too large for a JSON reader's numbers.
    if basis := receipt.basis:
        fields["basis"] |= {
            name: str(getattr(basis, name)) for name in ("value_sum", "row_sum", "loss_by_rows")
        }
    fields["left_out"] = receipt.left_out and receipt.left_out.model_dump()
    return fields | {"positive_sum": str(receipt.positive_sum)}
