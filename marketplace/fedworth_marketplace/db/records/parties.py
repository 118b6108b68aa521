"""The tables of who takes part, in which pools, and with which keys."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, UniqueConstraint, false
from sqlalchemy.orm import Mapped, mapped_column, relationship

from fedworth_marketplace.db.records.base import Record, new_id, now


class Principal(Record):
    """An operator, a buyer or a contributor. Its id also names its account."""

    __tablename__ = "principals"
    __table_args__ = (UniqueConstraint("role", "name"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    role: Mapped[str]
    name: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)


class ApiKey(Record):
    """With `node_id`, it was given to that node when it joined, and moves no money."""

    __tablename__ = "api_keys"

    sha256: Mapped[str] = mapped_column(primary_key=True)
    id: Mapped[str] = mapped_column(unique=True, default=lambda: new_id("key"))
    principal_id: Mapped[str] = mapped_column(ForeignKey("principals.id"))
    node_id: Mapped[str | None] = mapped_column(ForeignKey("nodes.id"), unique=True)
    created_at: Mapped[datetime] = mapped_column(default=now)

    principal: Mapped[Principal] = relationship(lazy="joined")


class SignIn(Record):
    """A browser's session, by the hash of its token. It may outlast its key, but then is void."""

    __tablename__ = "sign_ins"

    sha256: Mapped[str] = mapped_column(primary_key=True)
    key_id: Mapped[str]
    ends_at: Mapped[datetime]


class HandledRequest(Record):
    """A request that moved money, or a form of the console, kept so that a repeat does nothing."""

    __tablename__ = "handled_requests"

    principal_id: Mapped[str] = mapped_column(ForeignKey("principals.id"), primary_key=True)
    idempotency_key: Mapped[str] = mapped_column(primary_key=True)
    fingerprint: Mapped[str]
    outcome: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)


class Pool(Record):
    __tablename__ = "pools"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    schema: Mapped[dict[str, Any]]
    least_budget: Mapped[int]
    fewest_contributors: Mapped[int]
    methods: Mapped[list[str]]
    buyers_choose_seed: Mapped[bool]
    fee_basis_points: Mapped[int]
    licence: Mapped[str | None]
    absence_seconds: Mapped[int] = mapped_column(default=300)
    approval_seconds: Mapped[int] = mapped_column(default=900)
    validation_days: Mapped[int] = mapped_column(default=30)
    merge_copies: Mapped[bool] = mapped_column(default=True)
    weight_cap: Mapped[int | None]
    default_model: Mapped[str | None]
    """Null in a pool of the first release: `logistic`, or `ridge` for a numeric label."""
    payout_rule: Mapped[str] = mapped_column(server_default="proportional")
    default_ask: Mapped[int | None]
    row_values: Mapped[bool] = mapped_column(server_default=false())
    challenges: Mapped[int] = mapped_column(server_default="0")
    most_work: Mapped[int] = mapped_column(server_default="0")
    description: Mapped[str | None]
    column_notes: Mapped[dict[str, Any] | None]
    """The `note` and `unit` of columns, by name. Terms commit to the schema, and not to these."""
    created_at: Mapped[datetime] = mapped_column(default=now)
    changed_at: Mapped[datetime | None]
    """Of the last change to its rules."""
    closed_at: Mapped[datetime | None]


class Node(Record):
    """`left` is `revoked` or `withdrawn`, once it takes part no more."""

    __tablename__ = "nodes"

    id: Mapped[str] = mapped_column(primary_key=True)
    contributor_id: Mapped[str] = mapped_column(ForeignKey("principals.id"))
    pool_id: Mapped[str] = mapped_column(ForeignKey("pools.id"), index=True)
    public_key: Mapped[str] = mapped_column(unique=True)
    entry: Mapped[int] = mapped_column(ForeignKey("log_entries.position"))
    created_at: Mapped[datetime] = mapped_column(default=now)
    left: Mapped[str | None]
    left_at: Mapped[datetime | None]
    ask: Mapped[int | None]
    """As the node last declared it, for the list price. A job goes by the ask that it signs."""
    row_count: Mapped[int | None]
    """Rounded, if the node publishes it."""
    data_month: Mapped[str | None]
    """Like `2026-03`, if the node publishes the date of its data."""

    contributor: Mapped[Principal] = relationship(lazy="joined")
    pool: Mapped[Pool] = relationship()


class Invitation(Record):
    """Used once `node_id` is set."""

    __tablename__ = "invitations"

    sha256: Mapped[str] = mapped_column(primary_key=True)
    id: Mapped[str] = mapped_column(unique=True)
    contributor_id: Mapped[str] = mapped_column(ForeignKey("principals.id"))
    pool_id: Mapped[str] = mapped_column(ForeignKey("pools.id"))
    node_id: Mapped[str | None] = mapped_column(ForeignKey("nodes.id"))
    cancelled: Mapped[bool] = mapped_column(default=False)
    expires_at: Mapped[datetime]
    created_at: Mapped[datetime] = mapped_column(default=now)

    contributor: Mapped[Principal] = relationship()
    pool: Mapped[Pool] = relationship()
