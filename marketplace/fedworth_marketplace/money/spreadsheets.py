"""Statements and batches as CSV."""

from collections.abc import Iterable
from datetime import date
from decimal import Decimal

from fedworth.api.money import Line
from fedworth.spreadsheet import write_csv
from fedworth_marketplace.db.records import Payment
from fedworth_marketplace.money.currency import Currency
from fedworth_marketplace.money.statements import Bounds

_Row = tuple[str | int | Decimal | None, ...]


def statement(lines: Iterable[Line], currency: Currency, bounds: Bounds | None = None) -> bytes:
    """That of a period starts and ends with a row for its balance, which has no amount."""

    def balance(kind: str, day: date | None, time: str, units: int) -> _Row:
        moment = f"{day}T{time}Z" if day else None
        return None, moment, kind, None, None, currency.major(units), currency.code, None, None

    rows: list[_Row] = [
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
    ]
    if bounds and bounds.period:
        rows.insert(0, balance("opening", bounds.period.start, "00:00:00", bounds.opening))
        rows.append(balance("closing", bounds.period.end, "23:59:59", bounds.closing))
    headings = ["entry", "time", "kind", "reference", "amount", "balance", "currency"]
    return write_csv([*headings, "reverses", "reason"], rows)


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
