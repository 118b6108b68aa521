"""Accounts: their names, keys, deposits, withdrawals and statements."""

from typing import Literal

from fastapi import APIRouter, Response
from sqlalchemy.orm import Session

from fedworth_marketplace.db.records import Principal
from fedworth_marketplace.errors import ForbiddenError
from fedworth_marketplace.ledger import search
from fedworth_marketplace.ledger.entries import FEES
from fedworth_marketplace.money import accounts, statements, withdrawals
from fedworth_marketplace.parties import buyers, corrections, keys, principals
from fedworth_marketplace.parties.principals import Role
from fedworth_server.api.filters import Period
from fedworth_server.api.money import export_statement
from fedworth_server.api.paging import page_of
from fedworth_server.console import queries
from fedworth_server.console.dependencies import (
    NEWEST,
    PAGE_SIZE,
    Anyone,
    Before,
    Operator,
    Overseer,
    Text,
    corrected_on,
    query_of,
)

router = APIRouter()


@router.get("/accounts")
def list_accounts(
    context: Overseer, role: Literal["buyer", "contributor", "auditor"] = "buyer", after: str = ""
) -> Response:
    with context.read() as session:
        found = [
            (each, accounts.balance(session, each.id), accounts.held(session, each))
            for each in principals.page(session, Role(role), after, PAGE_SIZE + 1)
        ]
    page = page_of(found, PAGE_SIZE, lambda row: row[0].name)
    return context.page("accounts", page=page, shown=role)


@router.post("/buyers")
@corrected_on(list_accounts)
def create_buyer(context: Operator, name: Text = "") -> Response:
    with context.write() as books:
        buyer, key = buyers.create(books, name)
    return context.done(f"/accounts/{buyer.id}", f"Send this key to {buyer.name}.", key)


@router.post("/auditors")
@corrected_on(lambda context: list_accounts(context, "auditor"))
def create_auditor(context: Operator, name: Text = "") -> Response:
    with context.write() as books:
        auditor, key = keys.create_auditor(books, name)
    return context.done("/accounts?role=auditor", f"Send this key to {auditor.name}.", key)


@router.get("/accounts/{account}")
def show_statement(
    context: Anyone, account: str, period: Period, before: Before = NEWEST
) -> Response:
    with context.read() as session:
        whose = accounts.readable(session, context.caller, _owner_id(session, account))
        owner = principals.named(session, _owner_id(session, whose))
        bounds = statements.bounds(session, whose, period)
        rest = range(bounds.entries.start, min(bounds.entries.stop, before))
        page = page_of(
            queries.statement_entries(session, whose, rest, PAGE_SIZE + 1), PAGE_SIZE, str
        )
        shown = range(page.items[-1], page.items[0] + 1) if page.items else range(0)
        return context.page(
            "account",
            account=whose,
            owner=owner,
            balance=accounts.balance(session, whose),
            held=accounts.held(session, owner),
            lines=statements.lines(session, whose, shown, None)[::-1],
            page=page,
            period=period,
            bounds=bounds,
            query=query_of(context, "from", "to"),
        )


def show_account(context: Anyone, account: str) -> Response:
    return show_statement(context, account, search.Period())


@router.get("/accounts/{account}/statement.csv")
def download_statement(context: Anyone, account: str, period: Period) -> Response:
    with context.read() as session:
        whose = _owner_id(session, account)
    return export_statement(context.server, context.caller, period, whose)


@router.post("/accounts/{account}/deposits")
@corrected_on(show_account)
def deposit(context: Operator, account: str, deposit: Text = "", once: Text = "") -> Response:
    with context.write() as books:
        buyer = principals.get(books.session, Role.BUYER, account)
        amount = books.currency.parse(deposit)
        entry = buyers.deposit(books, context.caller.id, buyer.id, amount, idempotency_key=once)
        text = f"Entry {entry} records a deposit of {books.currency.format(amount)}."
    return context.done(f"/accounts/{buyer.id}", text)


@router.post("/accounts/{account}/withdrawals")
@corrected_on(show_account)
def withdraw(context: Operator, account: str, withdrawal: Text = "", once: Text = "") -> Response:
    with context.write() as books:
        whose = accounts.find(books.session, _owner_id(books.session, account))
        amount = books.currency.parse(withdrawal)
        entry = withdrawals.withdraw(books, context.caller.id, whose, amount, idempotency_key=once)
        text = f"Entry {entry} records a withdrawal of {books.currency.format(amount)}."
    return context.done(f"/accounts/{whose}", text)


@router.post("/accounts/{account}/key")
def issue_key(context: Operator, account: str) -> Response:
    with context.write() as books:
        if principals.named(books.session, account).role == Role.OPERATOR:
            # The session would end with the old key, before any page could show the new one.
            raise ForbiddenError("Replace your own key with `fedworth keys rotate`.")
        owner, key = keys.replace(books, context.key, account)
    return context.done(
        _page_of(owner), f"Send this key to {owner.name}. Any earlier one has ended.", key
    )


@router.get("/accounts/{account}/name")
def show_name(context: Operator, account: str) -> Response:
    with context.read() as session:
        owner = principals.named(session, account)
        logged = corrections.logged(session, owner)
    return context.page("account_name", owner=owner, logged=logged, back=_page_of(owner))


@router.post("/accounts/{account}/name")
@corrected_on(show_name)
def rename(context: Operator, account: str, name: Text = "") -> Response:
    with context.write() as books:
        owner = corrections.rename(books, account, name)
    return context.done(_page_of(owner), f"The {owner.role} is now named {owner.name}.")


@router.post("/accounts/{account}/removal")
@corrected_on(show_name)
def remove(context: Operator, account: str) -> Response:
    with context.write() as books:
        gone = corrections.remove(books, account)
    return context.done(f"/accounts?role={gone.role}", f"The {gone.role} {gone.name} is removed.")


def _page_of(owner: Principal) -> str:
    return "/accounts?role=auditor" if owner.role == Role.AUDITOR else f"/accounts/{owner.id}"


def _owner_id(session: Session, account: str) -> str:
    """Links name accounts by id, so in one `fees` is the operator's, whoever has that name."""
    return principals.get(session, Role.OPERATOR, "operator").id if account == FEES else account
