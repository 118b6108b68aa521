"""The marketplace itself and its accounts. Amounts are integers in minor units."""

from fastapi import APIRouter
from sqlalchemy.orm import Session

from fedworth.api import Page
from fedworth.api.accounts import Account, Marketplace, NewKey
from fedworth_marketplace.db.records import Principal
from fedworth_marketplace.money import accounts
from fedworth_marketplace.parties import buyers, corrections, principals
from fedworth_marketplace.parties.principals import Role
from fedworth_server.api.dependencies import Anyone, Operator, Overseer, Server
from fedworth_server.api.keys import AccountRequest
from fedworth_server.api.paging import PAGE_SIZE, After, Limit, page_of

router = APIRouter(tags=["accounts"])


@router.get("/marketplace")
def get_marketplace(server: Server) -> Marketplace:
    """The currency, the authority's certificate and the server's limits. It needs no key."""
    currency, limits = server.market.currency, server.limits.model_dump()
    return Marketplace(currency.code, currency.decimals, server.ca_certificate, limits)


@router.get("/account")
def get_account(server: Server, caller: Anyone) -> Account:
    """The caller's own account and balance."""
    with server.market.read() as session:
        return _account(session, caller)


@router.post("/buyers", status_code=201)
def create_buyer(server: Server, _: Operator, request: AccountRequest) -> NewKey:
    """The operator creates a buyer, whose key is shown this once."""
    with server.market.write() as books:
        buyer, key = buyers.create(books, request.name)
    return NewKey(buyer.id, buyer.name, key)


@router.get("/buyers")
def list_buyers(
    server: Server, _: Overseer, after: After = "", limit: Limit = PAGE_SIZE
) -> Page[Account]:
    """Buyers and their balances, by name. For the operator and auditors."""
    return _accounts(server, Role.BUYER, after, limit)


@router.get("/contributors")
def list_contributors(
    server: Server, _: Overseer, after: After = "", limit: Limit = PAGE_SIZE
) -> Page[Account]:
    """Contributors and their earnings, by name. For the operator and auditors."""
    return _accounts(server, Role.CONTRIBUTOR, after, limit)


@router.get("/auditors")
def list_auditors(
    server: Server, _: Overseer, after: After = "", limit: Limit = PAGE_SIZE
) -> Page[Account]:
    """By name. For the operator and auditors."""
    return _accounts(server, Role.AUDITOR, after, limit)


@router.patch("/accounts/{account:path}")
def rename_account(server: Server, _: Operator, account: str, request: AccountRequest) -> Account:
    """The operator renames a buyer, a contributor or an auditor, given by its name or id."""
    with server.market.write() as books:
        return _account(books.session, corrections.rename(books, account, request.name))


@router.delete("/accounts/{account:path}")
def remove_account(server: Server, _: Operator, account: str) -> Account:
    """The operator removes an account that has had no money and no node, with its invitations."""
    with server.market.write() as books:
        return _account(books.session, corrections.remove(books, account))


def _accounts(server: Server, role: Role, after: str, limit: int) -> Page[Account]:
    with server.market.read() as session:
        found = principals.page(session, role, after, limit + 1)
        return page_of([_account(session, each) for each in found], limit, lambda each: each.name)


def _account(session: Session, principal: Principal) -> Account:
    balance = accounts.balance(session, accounts.account_of(principal))
    held = accounts.held(session, principal)
    return Account(principal.id, principal.role, principal.name, balance, held)
