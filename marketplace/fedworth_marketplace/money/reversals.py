"""A mistake is never erased. A later entry undoes it, once, and commits to the reason."""

from sqlalchemy import select

from fedworth_marketplace.db import idempotency
from fedworth_marketplace.db.records import Reversal
from fedworth_marketplace.errors import ConflictError, NotFoundError
from fedworth_marketplace.ledger import commitments, entries, log
from fedworth_marketplace.market import Books
from fedworth_marketplace.money import accounts
from fedworth_marketplace.parties.principals import clean_line

MAX_REASON_LENGTH = 500


def reverse(
    books: Books, operator_id: str, entry: int, reason: str, *, idempotency_key: str
) -> Reversal:
    """Move back the money of the entry with this index."""
    reason = clean_line(reason, "A reason", MAX_REASON_LENGTH)
    request = {"kind": "reversal", "entry": entry, "reason": reason}
    index = idempotency.once(
        books, operator_id, idempotency_key, request, lambda: str(_undo(books, entry, reason))
    )
    return books.session.get_one(Reversal, int(index))


def _undo(books: Books, entry: int, reason: str) -> int:
    transfer = _reversible(books, entry).transfer().undone()
    remedy = "A reversal never overdraws. The account's statement shows where the money went."
    accounts.require_funds(books.session, transfer, books.currency, remedy)
    salt = commitments.new_salt()
    index = books.record(
        entries.Reversed(
            reverses=entry,
            source=transfer.source,
            target=transfer.target,
            amount=transfer.amount,
            reason_sha256=commitments.salted(salt, reason),
        )
    )
    books.session.add(Reversal(entry=index, reverses=entry, reason=reason, salt=salt))
    return index


def _reversible(books: Books, entry: int) -> entries.Reversible:
    if not 0 <= entry < books.charter.log_size:
        raise NotFoundError(
            f"The log has the entries 0 to {books.charter.log_size - 1}. "
            "Find the right one in the account's statement."
        )
    event = log.read_all(books.session, [entry])[entry].event
    if not isinstance(event, entries.Reversible):
        raise ConflictError(
            f"Entry {entry} is of the kind `{event.kind}`. Only a deposit, a withdrawal, or a "
            "payment's mark as paid or returned can be reversed."
        )
    earlier = books.session.scalar(select(Reversal.entry).where(Reversal.reverses == entry))
    if earlier is not None:
        raise ConflictError(f"Entry {entry} was already reversed, by entry {earlier}.")
    return event
