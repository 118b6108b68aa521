"""What the log leaves out of reversals and payments, since it might name people."""

from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from fedworth_marketplace.db.records.base import Record, now
from fedworth_marketplace.db.records.parties import Principal


class Reversal(Record):
    """The reason of a reversal, whose entry holds only the hash of salt and reason."""

    __tablename__ = "reversals"

    entry: Mapped[int] = mapped_column(ForeignKey("log_entries.position"), primary_key=True)
    reverses: Mapped[int] = mapped_column(ForeignKey("log_entries.position"), unique=True)
    reason: Mapped[str]
    salt: Mapped[str]


class PaymentDetails(Record):
    __tablename__ = "payment_details"

    contributor_id: Mapped[str] = mapped_column(ForeignKey("principals.id"), primary_key=True)
    payee: Mapped[str]
    destination: Mapped[str]
    updated_at: Mapped[datetime]
    salt: Mapped[str | None]
    """Of their hash in the log. Null in details of the first release, which logged none."""


class DetailsEntry(Record):
    """Where in the log the payment details with this hash were set, or confirmed."""

    __tablename__ = "details_entries"

    entry: Mapped[int] = mapped_column(ForeignKey("log_entries.position"), primary_key=True)
    sha256: Mapped[str] = mapped_column(index=True)


class Batch(Record):
    """`carried_over` holds the balances of those who had no payment details, by contributor."""

    __tablename__ = "batches"

    id: Mapped[str] = mapped_column(primary_key=True)
    first_entry: Mapped[int] = mapped_column(ForeignKey("log_entries.position"), unique=True)
    carried_over: Mapped[dict[str, int]]
    created_at: Mapped[datetime] = mapped_column(default=now)


class Payment(Record):
    """With the details as they were at the close. Its id also names its account."""

    __tablename__ = "payments"

    id: Mapped[str] = mapped_column(primary_key=True)
    batch_id: Mapped[str] = mapped_column(ForeignKey("batches.id"), index=True)
    contributor_id: Mapped[str] = mapped_column(ForeignKey("principals.id"), index=True)
    amount: Mapped[int]
    payee: Mapped[str]
    destination: Mapped[str]
    salt: Mapped[str | None]

    contributor: Mapped[Principal] = relationship(lazy="joined")
