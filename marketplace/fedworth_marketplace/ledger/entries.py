"""The log's format, which the marketplace writes and the audit reads.

Released logs must verify for ever. So a field's meaning never changes, a new field needs a
default, and a new event is a new kind. A reader refuses what it doesn't know, because it cannot
vouch for it.
"""

import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from fedworth.errors import VerificationError
from fedworth.proofs import decode_entry, encode_entry
from fedworth.proofs.conditions import Conditions, Scored
from fedworth.proofs.weighing import LeftOut, Weighing
from fedworth.steady import Basis
from fedworth.valuation import MAX_AMOUNT
from fedworth.valuation.payouts.split import BASIS_POINTS

OUTSIDE = "outside"
"""Where deposits come from and withdrawals go. The only account that goes below zero."""
FEES = "fees"

Count = Annotated[int, Field(ge=0, le=MAX_AMOUNT)]
Positive = Annotated[int, Field(gt=0, le=MAX_AMOUNT)]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
LaterSha256 = Annotated[Sha256 | None, Field(exclude_if=lambda given: given is None)]
# The prefixes keep an id from naming another kind of account.
BuyerId = Annotated[str, Field(pattern=r"^buyer_[0-9a-f]+$")]
ContributorId = Annotated[str, Field(pattern=r"^contributor_[0-9a-f]+$")]
PoolId = Annotated[str, Field(pattern=r"^pool_[0-9a-f]+$")]
ValuationId = Annotated[str, Field(pattern=r"^valuation_[0-9a-f]+$")]
BatchId = Annotated[str, Field(pattern=r"^batch_[0-9a-f]+$")]
PaymentId = Annotated[str, Field(pattern=r"^payment_[0-9a-f]+$")]
OwnedAccount = Annotated[str, Field(pattern=r"^(fees|(buyer|contributor)_[0-9a-f]+)$")]

RefundCause = Literal[
    "no-positive-value", "too-few-contributors", "failed", "cancelled", "asks", "conditions"
]
DropCause = Literal["absent", "changed", "left", "failed", "bad-reply", "false-gradients"]


@dataclass(frozen=True)
class Transfer:
    """One double entry: `amount` leaves `source` and reaches `target`."""

    source: str
    target: str
    amount: int

    def undone(self) -> "Transfer":
        return Transfer(self.target, self.source, self.amount)


def escrow_of(valuation: str) -> str:
    return f"escrow:{valuation}"


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, extra="forbid")


class _Event(_Strict):
    def transfer(self) -> Transfer | None:
        """The money that this event moves. Money moves in no other way."""
        return None


class Founded(_Event):
    kind: Literal["founded"] = "founded"
    key: str
    currency: str
    decimals: Count


class Rotated(_Event):
    """From this entry on, `key` signs checkpoints. `handover` is a note that the key before it
    signed, which names `key` and this entry's index."""

    kind: Literal["rotated"] = "rotated"
    key: str
    handover: str


class NodeJoined(_Event):
    kind: Literal["node"] = "node"
    contributor: ContributorId
    pool: PoolId
    public_key: str


class NodeLeft(_Event):
    """The operator revoked the node, or its owner withdrew it. It agrees to nothing after this."""

    kind: Literal["left"] = "left"
    contributor: ContributorId
    pool: PoolId
    public_key: str
    cause: Literal["revoked", "withdrawn"]


class PoolChanged(_Event):
    """The operator changed a pool's rules, or closed or reopened it. These are all its rules for
    later orders. Earlier ones keep their terms."""

    kind: Literal["pool"] = "pool"
    pool: PoolId
    closed: bool
    least_budget: Positive
    fewest_contributors: Positive
    methods: list[str]
    buyers_choose_seed: bool
    fee_basis_points: Annotated[int, Field(ge=0, le=BASIS_POINTS)]
    licence: str | None
    absence_seconds: Positive
    approval_seconds: Count
    validation_days: Count
    merge_copies: bool
    weight_cap: Positive | None
    default_model: str
    payout_rule: str
    default_ask: Positive | None
    row_values: bool
    challenges: Count
    most_work: Count


class Deposit(_Event):
    kind: Literal["deposit"] = "deposit"
    buyer: BuyerId
    amount: Positive

    def transfer(self) -> Transfer:
        return Transfer(OUTSIDE, self.buyer, self.amount)


class Withdrawal(_Event):
    kind: Literal["withdrawal"] = "withdrawal"
    account: OwnedAccount
    amount: Positive

    def transfer(self) -> Transfer:
        return Transfer(self.account, OUTSIDE, self.amount)


class DetailsChanged(_Event):
    """A contributor says where to pay it. Only a salted hash of payee and destination is logged.

    Where this `replaces` earlier details, nothing is paid to them until they are confirmed.
    """

    kind: Literal["details"] = "details"
    contributor: ContributorId
    details_sha256: Sha256
    replaces: bool


class DetailsConfirmed(_Event):
    """The operator has made sure that a contributor's latest payment details are its own."""

    kind: Literal["confirmed"] = "confirmed"
    contributor: ContributorId
    details_sha256: Sha256


class PaymentDue(_Event):
    """A batch sets a contributor's whole balance aside, in an account named by the payment.

    Payments of the first release have no `details_sha256`.
    """

    kind: Literal["payment"] = "payment"
    payment: PaymentId
    batch: BatchId
    contributor: ContributorId
    amount: Positive
    details_sha256: LaterSha256 = None

    def transfer(self) -> Transfer:
        return Transfer(self.contributor, self.payment, self.amount)


class Paid(_Event):
    kind: Literal["paid"] = "paid"
    payment: PaymentId
    contributor: ContributorId
    amount: Positive

    def transfer(self) -> Transfer:
        return Transfer(self.payment, OUTSIDE, self.amount)


class Returned(_Event):
    kind: Literal["returned"] = "returned"
    payment: PaymentId
    contributor: ContributorId
    amount: Positive

    def transfer(self) -> Transfer:
        return Transfer(self.payment, self.contributor, self.amount)


class Reversed(_Event):
    """Undoes the entry with the index `reverses`. The reason might name people, so only its
    salted hash is logged."""

    kind: Literal["reversal"] = "reversal"
    reverses: Count
    source: str
    target: str
    amount: Positive
    reason_sha256: Sha256

    def transfer(self) -> Transfer:
        return Transfer(self.source, self.target, self.amount)


class Recovered(_Event):
    """Pays what is still owed on the `receipt` for a payout whose entry was lost in a restore.

    `contributor` is the receipt's own, unless that one's joining was lost too.
    """

    kind: Literal["recovery"] = "recovery"
    valuation: ValuationId
    source: Annotated[str, Field(pattern=r"^(fees|buyer_[0-9a-f]+)$")]
    contributor: ContributorId
    amount: Positive
    receipt: str

    def transfer(self) -> Transfer:
        return Transfer(self.source, self.contributor, self.amount)


class Terms(_Event):
    """What the buyer ordered. `seed` is null unless the buyer chose it, and `start_sha256` unless
    it gave weights to start from. `licence` is the delivered model's, if the pool states one.

    The roster waits `approval_seconds` for owners who approve each job. A node may then be away
    for `absence_seconds`, before `drop_rule` puts its contributor out of the game, whole and
    unpaid. The validation set is deleted `validation_days` after the end. No contributor counts
    for more rows than `weight_cap`.

    `settings` are what a node of any release can read, and `overrides` replace those that only
    later ones know. They, and the hash of the buyer's base, are left out where there are none.

    Under an `ask_rule`, nobody is in the model for less than its ask, or for nothing. A node that
    signs no ask has the `default_ask`. Terms of the first release have neither, nor `conditions`.
    """

    kind: Literal["terms"] = "terms"
    valuation: ValuationId
    buyer: BuyerId
    pool: PoolId
    budget: Positive
    currency: str
    decimals: Count
    fee_basis_points: Annotated[int, Field(ge=0, le=BASIS_POINTS)]
    payout_rule: str
    fewest_contributors: Positive
    settings: dict[str, Any]
    overrides: dict[str, Any] = Field(default_factory=dict, exclude_if=lambda given: not given)
    seed: Count | None
    schema_sha256: Sha256
    validation_sha256: Sha256
    start_sha256: Sha256 | None = None
    base_sha256: Sha256 | None = Field(default=None, exclude_if=lambda given: given is None)
    licence: str | None = None
    approval_seconds: Count
    absence_seconds: Positive
    drop_rule: Literal["whole-unpaid-v1"] = "whole-unpaid-v1"
    validation_days: Count
    merge_copies: bool = False
    weight_cap: Positive | None = None
    ask_rule: Literal["leave-out-v1"] | None = Field(
        default=None, exclude_if=lambda given: given is None
    )
    default_ask: Count = Field(default=0, exclude_if=lambda given: given == 0)
    conditions: Conditions | None = Field(default=None, exclude_if=lambda given: given is None)
    row_values: bool = Field(default=False, exclude_if=lambda given: not given)
    challenges: Count = Field(default=0, exclude_if=lambda given: given == 0)
    most_work: Count = Field(default=0, exclude_if=lambda given: given == 0)
    software: str

    @property
    def ordered(self) -> dict[str, Any]:
        """The settings that the buyer ordered."""
        return self.settings | self.overrides

    @property
    def metric(self) -> str:
        return str(self.ordered.get("metric", "log_loss"))

    @property
    def is_auto(self) -> bool:
        """Whether the model is chosen once the roster is known."""
        model = self.ordered.get("model")
        return isinstance(model, dict) and model.get("name") == "auto"

    def transfer(self) -> Transfer:
        return Transfer(self.buyer, escrow_of(self.valuation), self.budget)


class Agreed(_Event):
    """A contributor takes part. These entries come in the order of the game's players.

    `distinct_rows` counts a node's repeated rows once. It is left out where that makes no change.
    """

    kind: Literal["agreed"] = "agreed"
    valuation: ValuationId
    contributor: ContributorId
    rows: Positive
    distinct_rows: Positive | None = Field(default=None, exclude_if=lambda given: given is None)
    nodes: Annotated[list[dict[str, str]], Field(min_length=1)]


class Refused(_Event):
    """A contributor stays out. Its reason is free text, which might name it, so isn't logged."""

    kind: Literal["refused"] = "refused"
    valuation: ValuationId
    contributor: ContributorId


class Copies(_Event):
    """These hold the same rows, so they are one player and share its value and its payout.

    Those with the fewest rows come first, and among equals those who agreed first. The first who
    is not dropped is trained on, and stands for all in the order of the game's players.
    """

    kind: Literal["copies"] = "copies"
    valuation: ValuationId
    contributors: Annotated[list[ContributorId], Field(min_length=2)]


class RosterClosed(_Event):
    """Closes the list of those who agreed."""

    kind: Literal["roster"] = "roster"
    valuation: ValuationId
    contributors: Positive
    seed: Count


class Chosen(_Event):
    """The model that `auto` chose, with its parameters. The game is played with it, whoever is
    dropped later."""

    kind: Literal["chosen"] = "chosen"
    valuation: ValuationId
    model: dict[str, Any]


class Dropped(_Event):
    """A player is out. The evidence is of the game of the others, who keep their order."""

    kind: Literal["dropped"] = "dropped"
    valuation: ValuationId
    contributor: ContributorId
    cause: DropCause


class Committed(_Event):
    """The evidence's hash, before the nodes' nonces choose which of its coalitions are challenged.
    `number` is one more than the drops so far: only a drop allows other evidence."""

    kind: Literal["commitment"] = "commitment"
    valuation: ValuationId
    number: Positive
    sha256: Sha256


class Measured(_Event):
    """`scored` is there only if the order's `min_score` or `min_gain` decides the outcome.
    `challenged` counts the coalitions that the transcript trains again."""

    kind: Literal["evidence"] = "evidence"
    valuation: ValuationId
    sha256: Sha256
    scored: Scored | None = Field(default=None, exclude_if=lambda given: given is None)
    challenged: Count = Field(default=0, exclude_if=lambda given: given == 0)
    transcript_sha256: Sha256 | None = Field(default=None, exclude_if=lambda given: given is None)


class Payout(_Event):
    """One contributor's value and pay: all that its receipt needs, and nobody else's value.

    `amount` is the part `value / positive_sum` of the pot. So under a rule that weighs owners by
    more than their values, those two fields hold the weight and the sum of all weights, and
    `weighing` has the measured value. Read `measured` and `weight`, which hold under every rule.

    Values, errors and weights are in units of 1e-12. `stderr` is from the sampling of coalitions;
    `validation_stderr` is left out where it is 0. Either is null where it is unbounded.
    `positive_sum` is decimal text, since it may pass 2**53. `shared_by` counts the contributors
    of a group of copies; values, errors, weight and amount are then this one's part.

    One who is `left_out` has no part in the pot, so its `pot` is 0, and a node of the first release
    can still check the amount. Its `positive_sum` is of those who were in until then.
    """

    kind: Literal["payout"] = "payout"
    valuation: ValuationId
    contributor: ContributorId
    value: int
    stderr: Count | None
    positive_sum: str
    pot: Count
    amount: Count
    shared_by: Positive = 1
    validation_stderr: Count | None = Field(default=0, exclude_if=lambda given: given == 0)
    weighing: Weighing | None = Field(default=None, exclude_if=lambda given: given is None)
    ask: Count = Field(default=0, exclude_if=lambda given: given == 0)
    left_out: LeftOut | None = Field(default=None, exclude_if=lambda given: given is None)
    challenged: Count = Field(default=0, exclude_if=lambda given: given == 0)

    @property
    def measured(self) -> int:
        """The contributor's value."""
        return (self.weighing or self).value

    @property
    def weight(self) -> int:
        return max(self.value, 0)

    @property
    def weight_sum(self) -> int:
        return int(self.positive_sum)

    @property
    def basis(self) -> Basis | None:
        """Under `steady`, the steps to the weight. Among copies, they are the whole group's."""
        errors = self.stderr, self.validation_stderr
        return self.weighing.basis(*errors, self.shared_by) if self.weighing else None

    def transfer(self) -> Transfer:
        return Transfer(escrow_of(self.valuation), self.contributor, self.amount)


class Settled(_Event):
    """`outcome_sha256` commits to what else the buyer is shown. The first release logged none."""

    kind: Literal["settled"] = "settled"
    valuation: ValuationId
    fee: Count
    model_sha256: Sha256
    vectors_sha256: LaterSha256 = None
    outcome_sha256: LaterSha256 = None

    def transfer(self) -> Transfer:
        return Transfer(escrow_of(self.valuation), FEES, self.fee)


class Refunded(_Event):
    kind: Literal["refunded"] = "refunded"
    valuation: ValuationId
    buyer: BuyerId
    amount: Positive
    cause: RefundCause
    outcome_sha256: LaterSha256 = None

    def transfer(self) -> Transfer:
        return Transfer(escrow_of(self.valuation), self.buyer, self.amount)


Step = (
    Agreed
    | Refused
    | Copies
    | RosterClosed
    | Chosen
    | Dropped
    | Committed
    | Measured
    | Payout
    | Settled
    | Refunded
)
"""What may follow a valuation's terms."""
Details = DetailsChanged | DetailsConfirmed
Mark = Paid | Returned
Reversible = Deposit | Withdrawal | Mark
"""What the operator reports of the world outside, and so may get wrong."""
Movement = Reversible | PaymentDue | Reversed
Event = (
    Founded
    | Rotated
    | NodeJoined
    | NodeLeft
    | PoolChanged
    | Details
    | Movement
    | Recovered
    | Terms
    | Step
)


class Entry(_Strict):
    """An event in its place.

    The tree already proves that something changed; `index` and `previous`, the leaf hash of the
    entry before, let an audit say what. The salt keeps the hashes in a proof from being guessed.
    """

    version: Annotated[int, Field(ge=1, le=1)]
    index: Count
    previous: Sha256 | None
    time: str
    salt: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
    event: Annotated[Event, Field(discriminator="kind")]


def write_entry(event: Event, index: int, previous: bytes | None) -> bytes:
    entry = Entry(
        version=1,
        index=index,
        previous=previous.hex() if previous else None,
        time=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        salt=secrets.token_hex(16),
        event=event,
    )
    return encode_entry(entry.model_dump())


def read_entry(entry: bytes) -> Entry:
    """Raises VerificationError for anything but a well-formed entry of a known kind."""
    try:
        return Entry.model_validate(decode_entry(entry))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise VerificationError(
            f"It is malformed, or was written by a newer fedworth ({where}: {first['msg']})."
        ) from None
