"""Where contributors are paid.

Whoever has a contributor's key can change this, and the change outlasts the key. So a payment to
details that replaced others is held until the operator confirms them.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from fedworth.api import money as answers
from fedworth_marketplace.db.records import DetailsEntry, PaymentDetails, Principal, now
from fedworth_marketplace.errors import ConflictError, DamagedError, NotFoundError
from fedworth_marketplace.ledger import commitments, entries, log
from fedworth_marketplace.market import Books
from fedworth_marketplace.money import ibans
from fedworth_marketplace.parties.principals import MAX_NAME_LENGTH, clean_line

MAX_DESTINATION_LENGTH = 200


@dataclass(frozen=True)
class Logged:
    """What the log says of one payee and destination. `entry` is the one that set them."""

    entry: int
    time: datetime
    held: bool


def register(
    books: Books, contributor_id: str, payee: str, destination: str
) -> answers.PaymentDetails:
    """For later batches. A payment keeps the details with which it was made.

    A change is logged, so that no payment can be signed to details that were edited in the table.
    """
    payee = clean_line(payee, "A payee", MAX_NAME_LENGTH)
    destination = clean_line(destination, "A destination", MAX_DESTINATION_LENGTH)
    ibans.read(destination)
    before = books.session.get(PaymentDetails, contributor_id)
    replaces = before is not None and (before.payee, before.destination) != (payee, destination)
    # Those of the first release have no salt, and are logged when they are given again.
    if before is None or replaces or before.salt is None:
        details = PaymentDetails(
            contributor_id=contributor_id,
            payee=payee,
            destination=destination,
            updated_at=now(),
            salt=commitments.new_salt(),
        )
        sha256 = commitments.of_details(details)
        assert sha256 is not None
        changed = entries.DetailsChanged(
            contributor=contributor_id, details_sha256=sha256, replaces=replaces
        )
        books.session.add(DetailsEntry(entry=books.record(changed), sha256=sha256))
        books.session.merge(details)
    return get(books.session, contributor_id)


def confirm(books: Books, entry: int) -> answers.PaymentDetails:
    """Release the payments to the details that this entry set. A repeat does nothing.

    They are named by their entry, so that a change made since the operator looked is not confirmed.
    """
    session = books.session
    event = session.get(DetailsEntry, entry) and log.read_all(session, [entry])[entry].event
    if not isinstance(event, entries.DetailsChanged):
        raise NotFoundError(
            f"Entry {entry} sets no payment details. The list of them gives each one's entry."
        )
    present = find(session, event.contributor)
    if present is None or present.entry != entry:
        raise ConflictError(
            f"The details of entry {entry} have been replaced since. Check the new ones, and mark "
            "a payment to the old ones as returned, so that the next batch pays it."
        )
    if present.held:
        confirmed = entries.DetailsConfirmed(
            contributor=event.contributor, details_sha256=event.details_sha256
        )
        session.add(DetailsEntry(entry=books.record(confirmed), sha256=event.details_sha256))
    return get(session, event.contributor)


def find(session: Session, contributor_id: str) -> answers.PaymentDetails | None:
    stored = session.get(PaymentDetails, contributor_id)
    return _shown(session, [stored])[0] if stored else None


def get(session: Session, contributor_id: str) -> answers.PaymentDetails:
    found = find(session, contributor_id)
    if found is None:
        raise NotFoundError("You have no payment details, so batches pass you over. Register them.")
    return found


def page(session: Session, after: str, limit: int | None) -> list[answers.PaymentDetails]:
    """Everyone's, by the contributor's name, starting after the name `after`."""
    query = select(PaymentDetails).join(Principal).where(Principal.name > after)
    return _shown(session, session.scalars(query.order_by(Principal.name).limit(limit)).all())


def logged(session: Session, hashes: Collection[str | None]) -> dict[str | None, Logged]:
    """By `commitments.of_details`. Details of the first release are not among them."""
    indices = session.scalars(select(DetailsEntry.entry).where(DetailsEntry.sha256.in_(hashes)))
    found = log.read_all(session, indices.all()).values()
    events = [each.event for each in found]
    confirmed = {e.details_sha256 for e in events if isinstance(e, entries.DetailsConfirmed)}
    return {
        each.event.details_sha256: Logged(
            each.index,
            datetime.fromisoformat(each.time),
            each.event.replaces and each.event.details_sha256 not in confirmed,
        )
        for each in found
        if isinstance(each.event, entries.DetailsChanged)
    }


def iban_of(destination: str | None) -> str | None:
    iban = destination and ibans.checked(destination)
    return str(iban) if iban else None


def _shown(session: Session, stored: Sequence[PaymentDetails]) -> list[answers.PaymentDetails]:
    """Raises DamagedError for a row that was edited, so that nobody confirms what it shows."""
    hashes = [commitments.of_details(each) for each in stored]
    known, shown = logged(session, hashes), []
    for details, sha256 in zip(stored, hashes, strict=True):
        if sha256 and sha256 not in known:
            raise DamagedError(
                f"The payment details of {details.contributor_id} are not the log's."
            )
        its = known.get(sha256)
        shown.append(
            answers.PaymentDetails(
                payee=details.payee,
                destination=details.destination,
                updated_at=details.updated_at,
                contributor=details.contributor_id,
                name=session.get_one(Principal, details.contributor_id).name,
                iban=iban_of(details.destination),
                entry=its.entry if its else None,
                held=bool(its and its.held),
            )
        )
    return shown
