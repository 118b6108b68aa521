"""The marketplace itself and its accounts. Amounts are integers in minor units."""

from dataclasses import dataclass

from fastapi import APIRouter
from sqlalchemy.orm import Session

from fedworth_marketplace.db.records import Principal
from fedworth_marketplace.money import accounts
from fedworth_marketplace.parties import buyers, principals
from fedworth_marketplace.parties.principals import Role
from fedworth_server.api.dependencies import Anyone, Operator, Overseer, Served
from fedworth_server.api.keys import AccountRequest, NewKey
from fedworth_server.api.paging import PAGE_SIZE, After, Limit, Page, page_of
from fedworth_server.config.limits import Limits

router = APIRouter(tags=["accounts"])


@dataclass(frozen=True)
class Marketplace:
    currency: str
    decimals: int
    ca_certificate: str
    limits: Limits


@dataclass(frozen=True)
class Account:
    """`balance` leaves out `held`: budgets in escrow, or pending payments.

    The operator's balance is its fees.
    """

    id: str
    role: Role
    name: str
    balance: int
    held: int


@router.get("/marketplace")
def get_marketplace(served: Served) -> Marketplace:
    """The currency, the authority's certificate and the server's limits. It needs no key."""
    currency = served.market.currency
    return Marketplace(currency.code, currency.decimals, served.ca_certificate, served.limits)


@router.get("/account")
def get_account(served: Served, caller: Anyone) -> Account:
    """The caller's own account and balance."""
    with served.market.read() as session:
        return _account(session, caller)


@router.post("/buyers", status_code=201)
def create_buyer(served: Served, _: Operator, request: AccountRequest) -> NewKey:
    """The operator creates a buyer, whose key is shown this once."""
    with served.market.write() as books:
        buyer, key = buyers.create(books, request.name)
    return NewKey(buyer.id, buyer.name, key)


@router.get("/buyers")
def list_buyers(
    served: Served, _: Overseer, after: After = "", limit: Limit = PAGE_SIZE
) -> Page[Account]:
    """Buyers and their balances, by name. For the operator and auditors."""
    return _accounts(served, Role.BUYER, after, limit)


@router.get("/contributors")
def list_contributors(
    served: Served, _: Overseer, after: After = "", limit: Limit = PAGE_SIZE
) -> Page[Account]:
    """Contributors and their earnings, by name. For the operator and auditors."""
    return _accounts(served, Role.CONTRIBUTOR, after, limit)


@router.get("/auditors")
def list_auditors(
    served: Served, _: Overseer, after: After = "", limit: Limit = PAGE_SIZE
) -> Page[Account]:
    """By name. For the operator and auditors."""
    return _accounts(served, Role.AUDITOR, after, limit)


def _accounts(served: Served, role: Role, after: str, limit: int) -> Page[Account]:
    with served.market.read() as session:
        found = principals.page(session, role, after, limit + 1)
        return page_of([_account(session, each) for each in found], limit, lambda each: each.name)


def _account(session: Session, principal: Principal) -> Account:
    balance = accounts.balance(session, accounts.account_of(principal))
    held = accounts.held(session, principal)
    return Account(principal.id, Role(principal.role), principal.name, balance, held)
