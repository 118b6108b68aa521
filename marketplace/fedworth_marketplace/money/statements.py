"""An account's history, read from the log itself, so that its owner sees what an auditor checks."""

from datetime import datetime

from sqlalchemy import case, func, or_, select
from sqlalchemy.orm import Session

from fedworth.api.money import Line
from fedworth_marketplace.db.records import Payment, Posting, Reversal
from fedworth_marketplace.ledger import entries, log


def lines(session: Session, account_id: str, after: int, limit: int | None) -> list[Line]:
    """Oldest first, starting after the entry `after`.

    A contributor also sees what became of its payments, even where its balance did not change.
    """
    own = Posting.account_id == account_id
    payments = select(Payment.id).where(Payment.contributor_id == account_id)
    moves = (
        select(Posting.entry, func.sum(case((own, Posting.amount), else_=0)).label("amount"))
        .where(or_(own, Posting.account_id.in_(payments)), Posting.entry > after)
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
    before = select(func.sum(Posting.amount)).where(own, Posting.entry <= after)
    # PostgreSQL sums integers as decimals.
    balance, found = int(session.scalar(before) or 0), []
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


def _reference(event: entries.Event) -> str | None:
    if isinstance(event, entries.Terms | entries.Step | entries.Recovered):
        return event.valuation
    if isinstance(event, entries.PaymentDue | entries.Mark):
        return event.payment
    if isinstance(event, entries.Reversed) and event.target.startswith("payment_"):
        return event.target
    return None
