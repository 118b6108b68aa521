"""Accounts: their keys, deposits, withdrawals and statements."""

from typing import Literal

from fastapi import APIRouter, Response

from fedworth_marketplace.errors import ForbiddenError
from fedworth_marketplace.ledger.entries import FEES
from fedworth_marketplace.money import accounts, statements, withdrawals
from fedworth_marketplace.parties import buyers, keys, principals
from fedworth_marketplace.parties.principals import Role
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
def show_account(context: Anyone, account: str, before: Before = NEWEST) -> Response:
    with context.read() as session:
        whose = accounts.readable(session, context.caller, account)
        owner = principals.named(session, whose, or_operator=whose == FEES)
        indices = queries.statement_entries(session, whose, before, PAGE_SIZE + 1)
        page = page_of(indices, PAGE_SIZE, str)
        after = page.items[-1] - 1 if page.items else 0
        return context.page(
            "account",
            account=whose,
            owner=owner,
            balance=accounts.balance(session, whose),
            held=accounts.held(session, owner),
            lines=statements.lines(session, whose, after, len(page.items))[::-1],
            page=page,
        )


@router.get("/accounts/{account}/statement.csv")
def download_statement(context: Anyone, account: str) -> Response:
    return export_statement(context.server, context.caller, account)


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
        whose, amount = accounts.find(books.session, account), books.currency.parse(withdrawal)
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
    page = "/accounts?role=auditor" if owner.role == Role.AUDITOR else f"/accounts/{owner.id}"
    return context.done(page, f"Send this key to {owner.name}. Its earlier one has ended.", key)
