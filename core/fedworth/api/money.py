"""Deposits, withdrawals, reversals, statements and payments to contributors."""

from dataclasses import dataclass, field
from datetime import datetime

from fedworth.api import Page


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


class StatementPage(Page[Line]):
    """The balances are the whole period's, on each of its pages."""

    opening_balance: int | None = None
    closing_balance: int | None = None


@dataclass(frozen=True)
class PaymentDetails:
    """`iban` is null where the destination is other text, which nobody has checked.

    `entry` is the log entry that set them, or null if the first release did. They are `held` if
    they replaced others, until the operator confirms that entry.
    """

    payee: str
    destination: str = field(repr=False)
    updated_at: datetime
    contributor: str | None = None
    name: str | None = None
    iban: str | None = field(default=None, repr=False)
    entry: int | None = None
    held: bool = False


@dataclass(frozen=True)
class Payment:
    """`entry` is the log entry that made it, or last marked it. Auditors see no payment details.

    `iban` is null where the destination is unchecked text. `sepa` says whether the SEPA file takes
    it. Its details were set by `details_entry`, at `details_updated_at`; both are null if the first
    release set them. `details_replaced` says that the contributor has given others since.
    """

    id: str
    batch: str
    contributor: str
    name: str
    payee: str | None
    destination: str | None = field(repr=False)
    amount: int
    state: str
    """`pending`, `paid` or `returned`. In a batch's list `held`, it is `held`."""
    entry: int
    iban: str | None = field(default=None, repr=False)
    sepa: bool = False
    details_entry: int | None = None
    details_updated_at: datetime | None = None
    details_replaced: bool = False


@dataclass(frozen=True)
class CarriedOver:
    """A balance that stayed out of a batch, for want of payment details."""

    contributor: str
    name: str
    amount: int


@dataclass(frozen=True)
class Batch:
    """Those `held` are to changed details. They join `payments` once confirmed or returned."""

    id: str
    closed_at: datetime
    payments: list[Payment]
    carried_over: list[CarriedOver]
    held: list[Payment] = field(default_factory=list)
