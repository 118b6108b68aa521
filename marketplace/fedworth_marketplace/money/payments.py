"""Paying contributors: batches, and what became of each payment.

Closing a period moves each balance into a payment's own account. From there it leaves as paid or
goes back as returned, so no later batch or withdrawal can take the same money.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from fedworth.errors import InputError
from fedworth_marketplace.db import idempotency
from fedworth_marketplace.db.records import (
    Account,
    Batch,
    Payment,
    PaymentDetails,
    Posting,
    Principal,
    new_id,
)
from fedworth_marketplace.errors import ConflictError, DamagedError, NotFoundError
from fedworth_marketplace.ledger import commitments, entries, log
from fedworth_marketplace.market import Books, Marketplace
from fedworth_marketplace.money import details
from fedworth_marketplace.money.details import Logged
from fedworth_marketplace.parties.principals import Role

_MAX_NAMED = 10


class State(StrEnum):
    PENDING = "pending"
    PAID = "paid"
    RETURNED = "returned"
    HELD = "held"


@dataclass(frozen=True)
class Standing:
    """A payment now. `entry` made it, or last marked it.

    `details` are None for those of the first release. `replaced` says that the contributor has
    given others since.
    """

    payment: Payment
    state: State
    entry: int
    details: Logged | None
    replaced: bool


def close_period(books: Books, operator_id: str, *, idempotency_key: str) -> Batch:
    """A payment of its whole balance for each contributor with payment details."""
    batch_id = idempotency.once(
        books, operator_id, idempotency_key, {"kind": "batch"}, lambda: _close(books)
    )
    return books.session.get_one(Batch, batch_id)


def mark(
    books: Books, operator_id: str, payment_id: str, state: State, *, idempotency_key: str
) -> Standing:
    """Say that a pending payment was paid, or that a pending or held one goes back."""
    if state not in (State.PAID, State.RETURNED):
        raise InputError("Mark a payment as paid or returned. To undo a mark, reverse its entry.")
    request = {"kind": state, "payment": payment_id}
    idempotency.once(
        books, operator_id, idempotency_key, request, lambda: str(_mark(books, payment_id, state))
    )
    return _standing(books.session, payment_id)


def get_batch(session: Session, batch_id: str) -> Batch:
    batch = session.get(Batch, batch_id)
    if batch is None:
        raise NotFoundError(f"There is no batch {batch_id!r}. List the batches to see their ids.")
    return batch


def page(session: Session, after: str, limit: int) -> Sequence[Batch]:
    """Newest first, starting after the batch with the id `after`, if one is given."""
    query = select(Batch).order_by(Batch.first_entry.desc()).limit(limit)
    if after:
        query = query.where(Batch.first_entry < get_batch(session, after).first_entry)
    return session.scalars(query).all()


def payments_of(session: Session, batch: Batch) -> list[Standing]:
    """By the contributor's name."""
    found = _standings(session, Payment.batch_id == batch.id)
    return sorted(found, key=lambda each: each.payment.contributor.name)


def to_pay(market: Marketplace, batch_id: str) -> list[Payment]:
    """What goes into a bank's file: the batch's pending payments, by the contributor's name.

    Raises DamagedError unless they are exactly those of the signed log.
    """
    with market.checked() as (session, signed):
        standings = payments_of(session, get_batch(session, batch_id))
        pending = {due.payment: due for due in signed.pending(batch_id)}
    found = [each.payment for each in standings if each.state == State.PENDING]
    for payment_id in sorted(pending.keys() ^ {payment.id for payment in found}):
        raise DamagedError(f"It and the log disagree on whether {payment_id} is pending.")
    for payment in found:
        _check(payment, pending[payment.id])
    return found


def details_for(caller: Principal, payment: Payment) -> tuple[str | None, str | None]:
    """The payee and the destination, which only the operator and the contributor see."""
    if caller.role == Role.OPERATOR or caller.id == payment.contributor_id:
        return payment.payee, payment.destination
    return None, None


def carried_over(session: Session, batch: Batch) -> list[tuple[Principal, int]]:
    """Who was owed how much at the close, but had no payment details. By name."""
    found = session.scalars(select(Principal).where(Principal.id.in_(batch.carried_over)))
    return [(each, batch.carried_over[each.id]) for each in sorted(found, key=lambda p: p.name)]


def entry_of(payment: Payment) -> entries.PaymentDue:
    return entries.PaymentDue.model_construct(
        payment=payment.id,
        batch=payment.batch_id,
        contributor=payment.contributor_id,
        amount=payment.amount,
        details_sha256=commitments.of_details(payment),
    )


def _check(payment: Payment, logged: entries.Event, index: int | None = None) -> None:
    if entry_of(payment) != logged:
        raise DamagedError(
            f"The contributor, amount, payee or destination of {payment.id} is not the log's.",
            index,
        )


def _close(books: Books) -> str:
    # By id, since the order of the entries would otherwise hint at the names.
    owed = books.session.execute(
        select(Principal, Account.balance, PaymentDetails)
        .join(Account, Account.id == Principal.id)
        .outerjoin(PaymentDetails, PaymentDetails.contributor_id == Principal.id)
        .where(Principal.role == Role.CONTRIBUTOR, Account.balance > 0)
        .order_by(Principal.id)
    ).all()
    if not any(given for _, _, given in owed):
        raise ConflictError(_why_empty(sorted(each.name for each, _, _ in owed)))

    batch_id, first_entry, made = new_id("batch"), books.charter.log_size, []
    for contributor, amount, given in owed:
        if given:
            payment = Payment(
                id=new_id("payment"),
                batch_id=batch_id,
                contributor_id=contributor.id,
                amount=amount,
                payee=given.payee,
                destination=given.destination,
                salt=given.salt or commitments.new_salt(),
            )
            books.record(entry_of(payment))
            made.append(payment)
    left = {contributor.id: amount for contributor, amount, given in owed if not given}
    books.session.add(Batch(id=batch_id, first_entry=first_entry, carried_over=left))
    books.session.flush()
    books.session.add_all(made)
    return batch_id


def _why_empty(names: list[str]) -> str:
    if not names:
        return "There is nothing to pay: no contributor has a balance."
    more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    return (
        "Nobody with a balance has payment details. Ask these to register theirs: "
        f"{', '.join(names[:_MAX_NAMED])}{more}."
    )


def _mark(books: Books, payment_id: str, state: State) -> int:
    standing = _standing(books.session, payment_id)
    if standing.state == State.HELD and state == State.PAID:
        raise ConflictError(
            f"{payment_id} is held, and is in no bank file, since its payment details were "
            "changed. Confirm them first, or mark it as returned."
        )
    if standing.state not in (State.PENDING, State.HELD):
        raise ConflictError(
            f"{payment_id} is already marked as {standing.state}. "
            f"If that was wrong, reverse entry {standing.entry}."
        )
    payment = standing.payment
    kind = entries.Paid if state == State.PAID else entries.Returned
    return books.record(
        kind(payment=payment.id, contributor=payment.contributor_id, amount=payment.amount)
    )


def _standing(session: Session, payment_id: str) -> Standing:
    found = _standings(session, Payment.id == payment_id)
    if not found:
        raise NotFoundError(f"There is no payment {payment_id!r}. Its batch lists its id.")
    return found[0]


def _standings(session: Session, wanted: ColumnElement[bool]) -> list[Standing]:
    """A state is read from the last entry that moved the payment, so it cannot leave the log."""
    first, last = (
        select(end(Posting.entry)).where(Posting.account_id == Payment.id).scalar_subquery()
        for end in (func.min, func.max)
    )
    rows = session.execute(select(Payment, first, last).where(wanted)).all()
    logged = log.read_all(session, {index for _, *ends in rows for index in ends if index})
    hashes = {payment.id: commitments.of_details(payment) for payment, *_ in rows}
    known = details.logged(session, set(hashes.values()))
    payees = select(Payment.contributor_id).where(wanted)
    present = {
        each.contributor_id: (each.payee, each.destination)
        for each in session.scalars(
            select(PaymentDetails).where(PaymentDetails.contributor_id.in_(payees))
        )
    }
    found = []
    for payment, made, moved in rows:
        if made is None:
            raise DamagedError(f"No entry belongs to {payment.id}.")
        _check(payment, logged[made].event, made)
        event = logged[moved].event
        its = known.get(hashes[payment.id])
        unmarked = State.HELD if its and its.held else State.PENDING
        state = State(event.kind) if isinstance(event, entries.Mark) else unmarked
        replaced = present.get(payment.contributor_id) != (payment.payee, payment.destination)
        found.append(Standing(payment, state, moved, its, replaced))
    return found
