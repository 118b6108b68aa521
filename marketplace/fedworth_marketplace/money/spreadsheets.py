"""Statements and batches as CSV."""

from collections.abc import Iterable

from fedworth.api.money import Line
from fedworth.spreadsheet import write_csv
from fedworth_marketplace.money.currency import Currency
from fedworth_marketplace.money.payments import Standing, State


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


def pending_payments(standings: Iterable[Standing], currency: Currency) -> bytes:
    """Marked payments are left out, so that a second export pays nobody again."""
    pending = [each.payment for each in standings if each.state == State.PENDING]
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
