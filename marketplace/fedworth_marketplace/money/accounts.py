"""Balances by double entry.

Invariants: all balances sum to zero; only `outside` is negative; no balance passes 2**53; each
balance is the sum of its postings, and each posting belongs to a log entry.
"""

from sqlalchemy import func, literal, select
from sqlalchemy.orm import Session

from fedworth.errors import InputError
from fedworth.valuation import MAX_AMOUNT
from fedworth_marketplace.db.records import Account, Payment, Posting, Principal, ValuationRecord
from fedworth_marketplace.errors import ForbiddenError, InsufficientFundsError, NotFoundError
from fedworth_marketplace.ledger.entries import FEES, OUTSIDE, Transfer, escrow_of
from fedworth_marketplace.money.currency import Currency
from fedworth_marketplace.parties import principals
from fedworth_marketplace.parties.principals import OVERSEERS, Role, clean_name


def account_of(principal: Principal) -> str:
    return FEES if principal.role == Role.OPERATOR else principal.id


def find(session: Session, id_or_name: str) -> str:
    """The account of a principal in any role, or `fees`."""
    is_fees = clean_name(id_or_name) == FEES
    found = principals.named(session, id_or_name, or_operator=is_fees)
    if found.role == Role.AUDITOR:
        raise NotFoundError(f"{found.name!r} is an auditor, and holds no money.")
    return account_of(found)


def readable(session: Session, caller: Principal, id_or_name: str | None) -> str:
    """The account whose statement the caller asks for: by default, its own."""
    if id_or_name is None or id_or_name == caller.id:
        return account_of(caller)
    if caller.role not in OVERSEERS:
        raise ForbiddenError(
            "Only the operator and auditors name an account. Leave it out to read your own."
        )
    return find(session, id_or_name)


def balance(session: Session, account_id: str) -> int:
    account = session.get(Account, account_id)
    return account.balance if account else 0


def held(session: Session, principal: Principal) -> int:
    """A buyer's budgets in escrow, or a contributor's pending payments. No part of its balance."""
    if principal.role == Role.BUYER:
        escrow = literal(escrow_of("")) + ValuationRecord.id
        holds = select(escrow).where(ValuationRecord.buyer_id == principal.id)
    else:
        holds = select(Payment.id).where(Payment.contributor_id == principal.id)
    return int(session.scalar(select(func.sum(Account.balance)).where(Account.id.in_(holds))) or 0)


def check_amount(amount: int, what: str, currency: Currency) -> None:
    if type(amount) is not int:
        raise InputError(f"{what} is a whole number of minor units, not {amount!r}.")
    if not 0 < amount <= MAX_AMOUNT:
        raise InputError(
            f"{what} must lie between {currency.format(1)} and {currency.format(MAX_AMOUNT)}."
        )


def require_funds(session: Session, transfer: Transfer, currency: Currency, remedy: str) -> None:
    has = balance(session, transfer.source)
    if transfer.source != OUTSIDE and has < transfer.amount:
        raise InsufficientFundsError(
            f"This needs {currency.format(transfer.amount)}, but the account holds "
            f"{currency.format(has)}. {remedy}"
        )


def post(session: Session, transfer: Transfer, entry: int, currency: Currency) -> None:
    source, target = _open(session, transfer.source), _open(session, transfer.target)
    require_funds(session, transfer, currency, "Ask the operator to record a deposit.")
    # Every balance is part of what came from outside, so this one bound holds them all.
    if source.balance - transfer.amount < -MAX_AMOUNT:
        raise InputError(f"A marketplace can hold at most {currency.format(MAX_AMOUNT)}.")
    for account, amount in ((source, -transfer.amount), (target, transfer.amount)):
        account.balance += amount
        session.add(Posting(entry=entry, account_id=account.id, amount=amount))


def _open(session: Session, account_id: str) -> Account:
    account = session.get(Account, account_id)
    if account is None:
        account = Account(id=account_id, balance=0)
        session.add(account)
        session.flush()
    return account
