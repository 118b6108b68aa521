"""The tables of the log and of the balances."""

from sqlalchemy import CheckConstraint, ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from fedworth_marketplace.db.records.base import Record


class Charter(Record):
    """The one row that says what this marketplace is. Writers take turns by locking it."""

    __tablename__ = "charter"

    origin: Mapped[str] = mapped_column(primary_key=True)
    first_key: Mapped[str]
    currency: Mapped[str]
    decimals: Mapped[int]
    log_size: Mapped[int]


class LogEntry(Record):
    __tablename__ = "log_entries"

    position: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    content: Mapped[bytes]


class LogHash(Record):
    """The hash of a complete subtree; level 0 holds the leaves."""

    __tablename__ = "log_hashes"

    level: Mapped[int] = mapped_column(primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    digest: Mapped[bytes]


class SignedCheckpoint(Record):
    __tablename__ = "checkpoints"

    size: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    note: Mapped[str]


class Rotation(Record):
    """Where in the log a signing key took over. No private key is ever stored here."""

    __tablename__ = "rotations"

    entry: Mapped[int] = mapped_column(ForeignKey("log_entries.position"), primary_key=True)


class Account(Record):
    __tablename__ = "accounts"
    __table_args__ = (CheckConstraint("balance >= 0 OR id = 'outside'", name="no_overdraft"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    balance: Mapped[int]


class Posting(Record):
    """One side of a transfer. The two postings of a log entry sum to zero."""

    __tablename__ = "postings"

    entry: Mapped[int] = mapped_column(ForeignKey("log_entries.position"), primary_key=True)
    account_id: Mapped[str] = mapped_column(ForeignKey("accounts.id"), primary_key=True, index=True)
    amount: Mapped[int]
