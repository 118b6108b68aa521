"""An account's history, read from the log itself, so that its owner sees what an auditor checks."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import case, func, select
from sqlalchemy.orm import Session

from fedworth.api.money import Line
from fedworth_marketplace.db.records import Posting, Reversal
from fedworth_marketplace.ledger import entries, log, search


@dataclass(frozen=True)
class Bounds:
    """A period's entries, and the account's balance before the first and after the last."""

    period: search.Period
    entries: range
    opening: int
    closing: int


def bounds(session: Session, account_id: str, period: search.Period, after: int = 0) -> Bounds:
    """With `after`, the period is cut to start after that entry."""
    days = search.span(session, period)
    start = min(max(days.start, after + 1), days.stop)
    opening, closing = (_balance(session, account_id, before) for before in (start, days.stop))
    return Bounds(period, range(start, days.stop), opening, closing)


def lines(session: Session, account_id: str, among: range, limit: int | None) -> list[Line]:
    """Of these entries, oldest first.

    A contributor also sees what became of its payments, even where its balance did not change.
    """
    own = Posting.account_id == account_id
    moves = (
        select(Posting.entry, func.sum(case((own, Posting.amount), else_=0)).label("amount"))
        .where(search.moves(account_id), Posting.entry >= among.start, Posting.entry < among.stop)
        .group_by(Posting.entry)
        .order_by(Posting.entry)
        .limit(limit)
        .subquery()
    )
    query = (
        select(moves.c.entry, moves.c.amount, Reversal)
        .select_from(moves)
        .outerjoin(Reversal, Reversal.entry == moves.c.entry)
        .order_by(moves.c.entry)
    )
    balance, found = _balance(session, account_id, among.start), []
    moved = session.execute(query).all()
    logged = log.read_all(session, (index for index, _, _ in moved))
    for index, amount, reversal in moved:
        entry = logged[index]
        balance += int(amount)
        found.append(
            Line(
                entry=entry.index,
                time=datetime.fromisoformat(entry.time),
                kind=entry.event.kind,
                reference=_reference(entry.event),
                amount=int(amount),
                balance=balance,
                reverses=reversal.reverses if reversal else None,
                reason=reversal.reason if reversal else None,
                reason_salt=reversal.salt if reversal else None,
            )
        )
    return found


def _balance(session: Session, account_id: str, before: int) -> int:
    total = select(func.sum(Posting.amount)).where(Posting.account_id == account_id)
    # PostgreSQL sums integers as decimals.
    return int(session.scalar(total.where(Posting.entry < before)) or 0)


def _reference(event: entries.Event) -> str | None:
    if isinstance(event, entries.Terms | entries.Step | entries.Recovered):
        return event.valuation
    if isinstance(event, entries.PaymentDue | entries.Mark):
        return event.payment
    if isinstance(event, entries.Reversed) and event.target.startswith("payment_"):
        return event.target
    return None
