"""Deposits, withdrawals, reversals, statements and payments to contributors."""

from dataclasses import dataclass, field
from datetime import datetime


@dataclass(frozen=True)
class Deposit:
    """`entry` is its index in the log. `balance` is the buyer's now."""

    entry: int
    buyer: str
    amount: int
    balance: int


@dataclass(frozen=True)
class Withdrawal:
    """`entry` is its index in the log. `balance` is the account's now."""

    entry: int
    account: str
    amount: int
    balance: int


@dataclass(frozen=True)
class Reversal:
    """`entry` moved `amount` back from `source` to `target`, undoing the entry `reverses`."""

    entry: int
    reverses: int
    source: str
    target: str
    amount: int
    reason: str
    reason_salt: str


@dataclass(frozen=True)
class Line:
    """`amount` is what the entry added to the balance, and `balance` is that after it.

    `reference` is the id of a valuation or a payment. A reversal has the last three fields.
    """

    entry: int
    time: datetime
    kind: str
    reference: str | None
    amount: int
    balance: int
    reverses: int | None
    reason: str | None
    reason_salt: str | None


@dataclass(frozen=True)
class PaymentDetails:
    payee: str
    destination: str = field(repr=False)
    updated_at: datetime


@dataclass(frozen=True)
class Payment:
    """`entry` is the log entry that put it in its `state`. Auditors see no payment details."""

    id: str
    batch: str
    contributor: str
    name: str
    payee: str | None
    destination: str | None = field(repr=False)
    amount: int
    state: str
    """`pending`, `paid` or `returned`."""
    entry: int


@dataclass(frozen=True)
class CarriedOver:
    """A balance that stayed out of a batch, for want of payment details."""

    contributor: str
    name: str
    amount: int


@dataclass(frozen=True)
class Batch:
    id: str
    closed_at: datetime
    payments: list[Payment]
    carried_over: list[CarriedOver]
