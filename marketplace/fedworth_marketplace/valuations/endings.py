"""The end of a job, inside the transaction that found it still open."""

from sqlalchemy import delete

from fedworth_marketplace.db.records import ValuationRecord, now
from fedworth_marketplace.db.records.jobs import Lease, SavedBatch
from fedworth_marketplace.ledger import entries
from fedworth_marketplace.market import Books
from fedworth_marketplace.valuations import orders
from fedworth_marketplace.valuations.orders import State
from fedworth_marketplace.valuations.reasons import Reason

MAX_REASON_LENGTH = 2000


def refund(
    books: Books, valuation: ValuationRecord, cause: entries.RefundCause, reason: Reason
) -> None:
    terms = orders.terms_of(books.session, valuation)
    books.record(
        entries.Refunded(
            valuation=valuation.id, buyer=terms.buyer, amount=terms.budget, cause=cause
        )
    )
    valuation.refund, valuation.reason = terms.budget, str(reason)
    close(books, valuation, State.REFUNDED)


def close(books: Books, valuation: ValuationRecord, state: State) -> None:
    valuation.state, valuation.ended_at = state, now()
    for table in (Lease, SavedBatch):
        books.session.execute(delete(table).where(table.valuation_id == valuation.id))


def storable(reason: str) -> str:
    """A node's reason for staying out. No odd character may stand in a roster's way."""
    return "".join(each if each.isprintable() else " " for each in reason[:MAX_REASON_LENGTH])
