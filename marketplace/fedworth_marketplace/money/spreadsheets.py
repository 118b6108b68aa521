"""Statements and batches as CSV."""

from collections.abc import Iterable

from fedworth.api.money import Line
from fedworth.spreadsheet import write_csv
from fedworth_marketplace.db.records import Payment
from fedworth_marketplace.money.currency import Currency


def statement(lines: Iterable[Line], currency: Currency) -> bytes:
    return write_csv(
        [
            "entry",
            "time",
            "kind",
            "reference",
            "amount",
            "balance",
            "currency",
            "reverses",
            "reason",
        ],
        (
            (
                line.entry,
                f"{line.time:%Y-%m-%dT%H:%M:%SZ}",
                line.kind,
                line.reference,
                currency.major(line.amount),
                currency.major(line.balance),
                currency.code,
                line.reverses,
                line.reason,
            )
            for line in lines
        ),
    )


def pending_payments(pending: Iterable[Payment], currency: Currency) -> bytes:
    """Of `payments.to_pay`, which leaves out the marked, so a second export pays nobody again."""
    return write_csv(
        ["payment", "contributor", "name", "payee", "destination", "amount", "currency"],
        (
            (
                payment.id,
                payment.contributor_id,
                payment.contributor.name,
                payment.payee,
                payment.destination,
                currency.major(payment.amount),
                currency.code,
            )
            for payment in pending
        ),
    )
