"""The end of a job, inside the transaction that found it still open."""

from sqlalchemy import delete

from fedworth_marketplace.db.records import ValuationRecord, now
from fedworth_marketplace.db.records.jobs import Lease, SavedBatch
from fedworth_marketplace.ledger import commitments, entries
from fedworth_marketplace.market import Books
from fedworth_marketplace.valuations import orders
from fedworth_marketplace.valuations.orders import State
from fedworth_marketplace.valuations.reasons import Reason

MAX_REASON_LENGTH = 2000


def refund(
    books: Books, valuation: ValuationRecord, cause: entries.RefundCause, reason: Reason
) -> None:
    terms = orders.terms_of(books.session, valuation)
    valuation.refund, valuation.reason = terms.budget, str(reason)
    books.record(
        entries.Refunded(
            valuation=valuation.id,
            buyer=terms.buyer,
            amount=terms.budget,
            cause=cause,
            outcome_sha256=close(books, valuation, State.REFUNDED),
        )
    )


def close(books: Books, valuation: ValuationRecord, state: State) -> str | None:
    """Returns the hash of what the valuation shows, which must not change after this."""
    valuation.state, valuation.ended_at, valuation.salt = state, now(), commitments.new_salt()
    for table in (Lease, SavedBatch):
        books.session.execute(delete(table).where(table.valuation_id == valuation.id))
    return commitments.of_outcome(books.session, valuation)


def storable(reason: str) -> str:
    """A node's reason for staying out. No odd character may stand in a roster's way."""
    return "".join(each if each.isprintable() else " " for each in reason[:MAX_REASON_LENGTH])
