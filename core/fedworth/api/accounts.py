"""The marketplace itself, its accounts and their keys."""

from dataclasses import dataclass, field
from datetime import datetime


@dataclass(frozen=True)
class Marketplace:
    currency: str
    decimals: int
    ca_certificate: str = field(repr=False)
    limits: dict[str, int]


@dataclass(frozen=True)
class Account:
    """`balance` leaves out `held`: budgets in escrow, or pending payments.

    The operator's balance is its fees.
    """

    id: str
    role: str
    """`operator`, `auditor`, `buyer` or `contributor`."""
    name: str
    balance: int
    held: int


@dataclass(frozen=True)
class ApiKey:
    """`name` and `role` are the account's. `node` is set if the key is one of its nodes'."""

    id: str
    account: str
    name: str
    role: str
    """`operator`, `auditor`, `buyer` or `contributor`."""
    node: str | None
    created_at: datetime


@dataclass(frozen=True)
class NewKey:
    """The key is shown this once. `id` and `name` are its account's."""

    id: str
    name: str
    key: str = field(repr=False)
