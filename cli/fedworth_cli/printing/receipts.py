"""Showing verified receipts."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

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
        ["entry", "time", "valuation", "value", "all positive values", "pot", "paid"],
        (
            [
                str(receipt.entry),
                receipt.time,
                receipt.valuation,
                f"{receipt.value / 1e12:.6g}",
                f"{receipt.positive_sum / 1e12:.6g}",
                currency.number(receipt.pot),
                currency.number(receipt.amount),
            ]
            for receipt in receipts
        ),
        left=3,
    )
    owners = ", ".join(sorted({receipt.contributor for receipt in receipts}))
    total = currency.format(sum(receipt.amount for receipt in receipts))
    holds = "The receipt holds" if len(receipts) == 1 else f"All {len(receipts):,} receipts hold"
    output.say(f"{holds}: {total} for {owners}, in the log of {receipts[0].checkpoint.origin}.")


def _document(receipt: "Receipt") -> dict[str, object]:
    fields = {k: v for k, v in asdict(receipt).items() if k not in ("checkpoint", "text")}
    # As in the log, since this sum may be too large for a JSON reader's numbers.
    return fields | {"positive_sum": str(receipt.positive_sum)}
