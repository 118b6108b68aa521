"""Pools, invitations to them, and the nodes that joined."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

NO_ASK_WARNING = (
    "This pool has no default ask. A buyer who pays its least budget gets the same model as one "
    "who pays a thousand times more, unless each contributor states an ask of its own."
)


MONTH = r"[12][0-9]{3}-(0[1-9]|1[0-2])"


def rounded_rows(rows: int) -> int:
    """Down to two digits, and to tens. A node does this itself, and so sends no exact count."""
    step: int = 10 ** max(len(str(rows)) - 2, 1)
    return rows // step * step


@dataclass(frozen=True)
class Pool:
    """`contributors` counts those with a node, and `online` those with every node connected."""

    id: str
    name: str
    schema: dict[str, Any] = field(repr=False)
    least_budget: int
    fewest_contributors: int
    methods: list[str]
    buyers_choose_seed: bool
    fee_basis_points: int
    licence: str | None
    absence_seconds: int
    approval_seconds: int
    validation_days: int
    merge_copies: bool
    weight_cap: int | None
    contributors: int
    online: int
    default_model: str | None = None
    """For orders that name none. Null means `logistic`, or `ridge` for a numeric label."""
    payout_rule: str = "proportional"
    """`steady` or `proportional`."""
    default_ask: int | None = None
    """The least pay for being in a delivered model, of a contributor who states no ask."""
    row_values: bool = False
    """Whether nodes may, after settlement, fetch vectors by which they rank their own rows."""
    challenges: int = 0
    """How many coalitions of each valuation are trained again, for an auditor to replay."""
    most_work: int = 0
    """The most seconds that a job may cost a node's core for each 1,000 rows. 0 for no limit."""
    description: str | None = None
    column_notes: dict[str, dict[str, str]] = field(default_factory=dict, repr=False)
    """A `note`, a `unit` or both, by the name of a column or of the label."""
    list_price: int | None = None
    """What the contributors' asks come to as a budget, rounded up. Null if nobody has one."""
    rows: int | None = None
    """The sum of those that nodes publish, rounded down. Null if none does."""
    rows_from: int = 0
    """How many contributors publish all their rows."""
    data_months: tuple[str, ...] | None = None
    """The earliest and the latest month that nodes give for their data, like `2026-03`."""
    changed_at: datetime | None = None
    """When the rules last changed."""
    closed: bool = False
    """A closed pool gives no quotes, and takes no orders and no new nodes."""
    warnings: list[str] = field(default_factory=list, compare=False)
    """For the operator who has just created it."""


@dataclass(frozen=True)
class Invitation:
    """`code` is what the contributor pastes. It is shown this once."""

    id: str
    code: str = field(repr=False)
    contributor: str
    pool: str
    expires_at: datetime


@dataclass(frozen=True)
class InvitationStatus:
    """`name` is the contributor's, and `node` the one that used the invitation."""

    id: str
    contributor: str
    name: str
    pool: str
    pool_name: str
    state: str
    """`open`, `used`, `expired` or `cancelled`."""
    node: str | None
    expires_at: datetime


@dataclass(frozen=True)
class Node:
    """`name` is the contributor's."""

    id: str
    contributor: str
    name: str
    pool: str
    pool_name: str
    state: str
    """`online` or `offline` and, once it has left, `revoked` or `withdrawn`."""
    joined_at: datetime
    left_at: datetime | None
    ask: int | None = None
    """As the node last declared it. Null means the pool's default."""
    rows: int | None = None
    """Rounded down, if the node publishes them."""
    data_month: str | None = None


@dataclass(frozen=True)
class Membership:
    """`key` is the node's API key, shown this once. A repeated request replaces it."""

    node: str
    contributor: str
    contributor_name: str
    pool: str
    pool_name: str
    schema: dict[str, Any] = field(repr=False)
    fleet_address: str
    """`host:port`, always over TLS."""
    ca_certificate: str = field(repr=False)
    key: str = field(repr=False)
