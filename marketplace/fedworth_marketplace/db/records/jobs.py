"""The tables of valuations."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from fedworth_marketplace.db.records.base import Record, now
from fedworth_marketplace.db.records.parties import Principal


class ValuationRecord(Record):
    """A buyer's order, which is also a job in the queue. Its terms are a log entry."""

    __tablename__ = "valuations"

    id: Mapped[str] = mapped_column(primary_key=True)
    buyer_id: Mapped[str] = mapped_column(ForeignKey("principals.id"), index=True)
    pool_id: Mapped[str] = mapped_column(ForeignKey("pools.id"))
    terms_entry: Mapped[int] = mapped_column(ForeignKey("log_entries.position"), unique=True)
    state: Mapped[str] = mapped_column(index=True)
    seed: Mapped[int | None]
    """Set with the roster."""
    trainings: Mapped[int] = mapped_column(default=0)
    planned_trainings: Mapped[int | None]
    precision: Mapped[float | None]
    rounds: Mapped[int | None]
    planned_rounds: Mapped[int | None]
    expected_at: Mapped[datetime | None]
    """When the job will end, at its present pace."""
    fee: Mapped[int] = mapped_column(default=0)
    refund: Mapped[int] = mapped_column(default=0)
    reason: Mapped[str | None]
    summary: Mapped[dict[str, Any] | None]
    """Until settlement, it holds only what `auto` chose."""
    created_at: Mapped[datetime] = mapped_column(default=now)
    started_at: Mapped[datetime | None]
    ended_at: Mapped[datetime | None]
    salt: Mapped[str | None]
    """Of the hash by which its last entry commits to its reason, summary and counts."""


class ValuationFile(Record):
    """A validation set, a start, a base, evidence or a model. The log holds only its hash."""

    __tablename__ = "valuation_files"

    valuation_id: Mapped[str] = mapped_column(ForeignKey("valuations.id"), primary_key=True)
    kind: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    content: Mapped[bytes]


class Participant(Record):
    """A contributor in a valuation: a player, or one who refused or was dropped."""

    __tablename__ = "seats"

    valuation_id: Mapped[str] = mapped_column(ForeignKey("valuations.id"), primary_key=True)
    contributor_id: Mapped[str] = mapped_column(
        ForeignKey("principals.id"), primary_key=True, index=True
    )
    player: Mapped[int | None]
    """Orders those who still take part."""
    place: Mapped[int | None]
    """Orders all who agreed."""
    nodes: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)
    """What its nodes signed and counted, which they must show again after a restart, and the
    models that they serve. The first of a group of copies also keeps the group here."""
    row_count: Mapped[int] = mapped_column(default=0)
    refusal: Mapped[str | None]
    payout_entry: Mapped[int | None] = mapped_column(ForeignKey("log_entries.position"))

    contributor: Mapped[Principal] = relationship(lazy="joined")


class Lease(Record):
    """The latest claim of a running job."""

    __tablename__ = "leases"

    valuation_id: Mapped[str] = mapped_column(ForeignKey("valuations.id"), primary_key=True)
    number: Mapped[int]
    expires_at: Mapped[datetime | None]
    """None once it is given back."""
    working: Mapped[bool]
    crashes: Mapped[int]
    """How often a coordinator died at work on the job since a batch was last saved."""
    inputs: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)
    """The encoding, binning and projection that the nodes were first offered."""
    commitment_entry: Mapped[int | None]
    evidence: Mapped[bytes | None] = mapped_column(deferred=True)
    """What that entry commits to."""


class SavedBatch(Record):
    """Coalitions and their utilities, kept until the job ends."""

    __tablename__ = "saved_batches"

    valuation_id: Mapped[str] = mapped_column(ForeignKey("valuations.id"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    content: Mapped[bytes]
