"""The end of a job, inside the transaction that found it still open."""

from sqlalchemy import delete

from fedworth_marketplace.db.records import ValuationRecord, now
from fedworth_marketplace.db.records.jobs import Lease, SavedBatch
from fedworth_marketplace.ledger import entries
from fedworth_marketplace.market import Books
from fedworth_marketplace.valuations import orders
from fedworth_marketplace.valuations.orders import State

MAX_REASON_LENGTH = 2000


def refund(
    books: Books, valuation: ValuationRecord, cause: entries.RefundCause, reason: str
) -> None:
    terms = orders.terms_of(books.session, valuation)
    books.record(
        entries.Refunded(
            valuation=valuation.id, buyer=terms.buyer, amount=terms.budget, cause=cause
        )
    )
    valuation.refund, valuation.reason = terms.budget, storable(reason)
    close(books, valuation, State.REFUNDED)


def close(books: Books, valuation: ValuationRecord, state: State) -> None:
    valuation.state, valuation.ended_at = state, now()
    for table in (Lease, SavedBatch):
        books.session.execute(delete(table).where(table.valuation_id == valuation.id))


def storable(reason: str) -> str:
    """Reasons come from nodes and exceptions. No odd character may stand in a refund's way."""
    return "".join(each if each.isprintable() else " " for each in reason[:MAX_REASON_LENGTH])
