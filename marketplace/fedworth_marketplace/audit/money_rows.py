"""Hold the tables of batches, payments, payment details and reversals to the log."""

from collections.abc import Mapping
from dataclasses import dataclass

from sqlalchemy import select

from fedworth_marketplace.audit.stored import About, Stored, surplus, wrong
from fedworth_marketplace.db.records import (
    Batch,
    DetailsEntry,
    Payment,
    PaymentDetails,
    Posting,
    Principal,
    Reversal,
)
from fedworth_marketplace.ledger import commitments, entries


@dataclass
class _Closing:
    """A batch whose entries are being read. `owed` is what contributors still hold."""

    id: str
    first: entries.Entry
    owed: dict[str, int]


class MoneyRows:
    def __init__(self, stored: Stored, balances: Mapping[str, int]) -> None:
        """`balances` follow the audit, and are those after the entry that is being compared."""
        self._stored, self._balances = stored, balances
        self._batches = stored.cursor(Batch.first_entry, Batch.id)
        self._reversals = stored.cursor(Reversal.entry)
        self._pointers = stored.cursor(DetailsEntry.entry)
        self._closing: _Closing | None = None
        self._details: dict[str, tuple[entries.Entry, str]] = {}

    def compare(self, entry: entries.Entry) -> None:
        event, index = entry.event, entry.index
        if self._closing and getattr(event, "batch", None) != self._closing.id:
            self._compare_batch(self._closing)
        match event:
            case entries.PaymentDue():
                self._compare_payment(entry, event)
            case entries.Reversed():
                self._compare_reversal(index, event)
            case entries.DetailsChanged():
                self._details[event.contributor] = entry, event.details_sha256
        for row in self._pointers.take(index):
            if row != (index,) or not isinstance(event, entries.Details):
                raise surplus(DetailsEntry.__tablename__, row)
        if isinstance(event, entries.Details):
            pointer = self._stored.get(DetailsEntry, index, index)
            self._stored.hold(pointer, index, sha256=event.details_sha256)
        for first, batch in self._batches.take(index):
            if not self._closing or (first, batch) != (self._closing.first.index, self._closing.id):
                raise surplus(Batch.__tablename__, batch)
        for row in self._reversals.take(index):
            if row != (index,) or not isinstance(event, entries.Reversed):
                raise surplus(Reversal.__tablename__, row)

    def finish(self) -> None:
        stored = self._stored
        if self._closing:
            self._compare_batch(self._closing)
        self._batches.finish()
        self._reversals.finish()
        self._pointers.finish()
        # The postings have been held to the log, and each payment with an entry has one.
        posted = select(Posting.entry).where(Posting.account_id == Payment.id).exists()
        unlogged = ~posted | ~Payment.id.startswith("payment_")
        for payment in stored.session.scalars(select(Payment.id).where(unlogged).limit(1)):
            raise surplus(Payment.__tablename__, payment)
        salted = select(PaymentDetails.contributor_id).where(PaymentDetails.salt.is_not(None))
        for contributor in sorted({*stored.session.scalars(salted)} - self._details.keys()):
            raise surplus(PaymentDetails.__tablename__, contributor)
        for contributor, (entry, sha256) in self._details.items():
            # One that never had a node may have been removed.
            if stored.find(Principal, contributor):
                row = stored.get(PaymentDetails, contributor, entry.index)
                stored.hold(row, entry.index, updated_at=About(entry.time))
                _compare_details(row, entry.index, sha256)

    def _compare_payment(self, entry: entries.Entry, due: entries.PaymentDue) -> None:
        if self._closing is None:
            owed = {who: n for who, n in self._balances.items() if who.startswith("contributor_")}
            self._closing = _Closing(due.batch, entry, owed)
        self._closing.owed.pop(due.contributor, None)
        row = self._stored.get(Payment, due.payment, entry.index)
        self._stored.hold(
            row, entry.index, batch_id=due.batch, contributor_id=due.contributor, amount=due.amount
        )
        _compare_details(row, entry.index, due.details_sha256)

    def _compare_batch(self, closing: _Closing) -> None:
        index, self._closing = closing.first.index, None
        self._stored.hold(
            self._stored.get(Batch, closing.id, index),
            index,
            first_entry=index,
            carried_over=closing.owed,
            created_at=About(closing.first.time),
        )

    def _compare_reversal(self, index: int, logged: entries.Reversed) -> None:
        row = self._stored.get(Reversal, index, index)
        self._stored.hold(row, index, reverses=logged.reverses)
        if commitments.salted(row.salt, row.reason) != logged.reason_sha256:
            raise wrong(row, index, "has another `reason` or `salt` than the log commits to")


def _compare_details(row: Payment | PaymentDetails, index: int, sha256: str | None) -> None:
    """Auditors read the message, so it shows neither text."""
    if commitments.of_details(row) != sha256:
        why = "has another `payee`, `destination` or `salt` than the log commits to"
        raise wrong(row, index, why)
