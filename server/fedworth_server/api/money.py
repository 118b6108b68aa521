"""Deposits, withdrawals, reversals and statements. Amounts are integers in minor units."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from fedworth.api.money import Deposit, Reversal, StatementPage, Withdrawal
from fedworth_marketplace.ledger import entries, log
from fedworth_marketplace.money import accounts, reversals, spreadsheets, statements, withdrawals
from fedworth_marketplace.parties import buyers, principals
from fedworth_marketplace.parties.principals import Role
from fedworth_server.api.dependencies import (
    Amount,
    Anyone,
    Body,
    IdempotencyKey,
    Operator,
    Server,
    examples,
)
from fedworth_server.api.downloads import CSV_RESPONSE, download
from fedworth_server.api.filters import Period
from fedworth_server.api.paging import PAGE_SIZE, Limit, page_of

router = APIRouter(tags=["money"])

_Whose = Annotated[
    str | None, Query(description="For the operator and auditors: a name, an id or `fees`.")
]
_AfterEntry = Annotated[
    str, Query(pattern=r"^[0-9]{0,18}$", description="An entry: the `next` of the page before.")
]


class DepositRequest(Body):
    """`buyer` is a name or an id."""

    buyer: str
    amount: Amount

    model_config = examples({"buyer": "Acme", "amount": 500_000})


class WithdrawalRequest(Body):
    """`account` is a buyer's or a contributor's name or id, or `fees`."""

    account: str
    amount: Amount

    model_config = examples({"account": "fees", "amount": 2500})


class ReversalRequest(Body):
    """The account's owner sees `reason`. The log holds only its salted hash."""

    entry: int
    reason: str

    model_config = examples({"entry": 7, "reason": "The transfer bounced."})


@router.post("/deposits", status_code=201)
def create_deposit(
    server: Server, operator: Operator, request: DepositRequest, key: IdempotencyKey
) -> Deposit:
    """The operator records money that a buyer has paid in."""
    with server.market.write() as books:
        buyer = principals.get(books.session, Role.BUYER, request.buyer)
        entry = buyers.deposit(books, operator.id, buyer.id, request.amount, idempotency_key=key)
        return Deposit(entry, buyer.id, request.amount, accounts.balance(books.session, buyer.id))


@router.post("/withdrawals", status_code=201)
def create_withdrawal(
    server: Server, operator: Operator, request: WithdrawalRequest, key: IdempotencyKey
) -> Withdrawal:
    """The operator takes money out of an account, and then pays it by other means."""
    with server.market.write() as books:
        account, amount = accounts.find(books.session, request.account), request.amount
        entry = withdrawals.withdraw(books, operator.id, account, amount, idempotency_key=key)
        return Withdrawal(entry, account, amount, accounts.balance(books.session, account))


@router.post("/reversals", status_code=201)
def create_reversal(
    server: Server, operator: Operator, request: ReversalRequest, key: IdempotencyKey
) -> Reversal:
    """The operator undoes a deposit, a withdrawal or a payment's mark."""
    with server.market.write() as books:
        made = reversals.reverse(
            books, operator.id, request.entry, request.reason, idempotency_key=key
        )
        moved = log.event_at(books.session, made.entry, entries.Reversed)
    return Reversal(
        made.entry, made.reverses, moved.source, moved.target, moved.amount, made.reason, made.salt
    )


@router.get("/statement")
def get_statement(
    server: Server,
    caller: Anyone,
    period: Period,
    account: _Whose = None,
    after: _AfterEntry = "",
    limit: Limit = PAGE_SIZE,
) -> StatementPage:
    """The movements of the caller's money, oldest first, and the period's balances."""
    with server.market.read() as session:
        whose = accounts.readable(session, caller, account)
        bounds = statements.bounds(session, whose, period)
        rest = range(max(bounds.entries.start, int(after or 0) + 1), bounds.entries.stop)
        found = statements.lines(session, whose, rest, limit + 1)
    page = page_of(found, limit, lambda line: str(line.entry))
    return StatementPage(
        items=page.items,
        next=page.next,
        opening_balance=bounds.opening,
        closing_balance=bounds.closing,
    )


@router.get("/statement.csv", response_class=Response, responses=CSV_RESPONSE)
def export_statement(
    server: Server, caller: Anyone, period: Period, account: _Whose = None, after: _AfterEntry = ""
) -> Response:
    """The statement as a spreadsheet. That of a period has rows for its two balances."""
    with server.market.read() as session:
        whose = accounts.readable(session, caller, account)
        bounds = statements.bounds(session, whose, period, int(after or 0))
        found = statements.lines(session, whose, bounds.entries, limit=None)
    content = spreadsheets.statement(found, server.market.currency, bounds)
    days = f"_{period.start or 'start'}_{period.end or 'now'}" if period else ""
    return download(content, f"{whose}{days}.csv")
