"""Which coordinator runs a job.

Each claim of a job has the next number, and whatever changes the job must show the latest. So a
coordinator that was only slow, and not dead, can write nothing once another has taken over.
Clocks decide when that may happen, and never who may write.
"""

from collections.abc import Collection, Mapping
from datetime import timedelta

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from fedworth_marketplace.db.records import ValuationRecord, now
from fedworth_marketplace.db.records.jobs import Lease
from fedworth_marketplace.errors import ConflictError, NotFoundError
from fedworth_marketplace.market import Marketplace
from fedworth_marketplace.valuations.orders import State

LEASE_SECONDS = 15.0
FIRST = 1
"""The number of a job's first lease."""


class LeaseLostError(ConflictError):
    """The job has ended, or another coordinator has it. Nothing was written."""


def oldest_free(session: Session, besides: Collection[str]) -> ValuationRecord | None:
    """A job that is queued, or whose lease has run out."""
    query = (
        select(ValuationRecord)
        .outerjoin(Lease)
        .where(
            ValuationRecord.state.in_([State.QUEUED, State.RUNNING]),
            or_(Lease.expires_at.is_(None), Lease.expires_at <= now()),
            ValuationRecord.id.not_in(besides),
        )
    )
    return session.scalars(query.order_by(ValuationRecord.terms_entry).limit(1)).first()


def take(session: Session, job_id: str) -> Lease:
    lease = session.get(Lease, job_id) or Lease(valuation_id=job_id, number=0, crashes=0)
    lease.number += 1
    lease.crashes += bool(lease.working)
    lease.working, lease.expires_at = False, now() + timedelta(seconds=LEASE_SECONDS)
    session.add(lease)
    return lease


def held(session: Session, job_id: str, number: int) -> tuple[ValuationRecord, Lease]:
    """The running job, unless this lease is lost."""
    valuation, lease = session.get(ValuationRecord, job_id), session.get(Lease, job_id)
    if valuation is None:
        raise NotFoundError(f"There is no valuation {job_id!r}.")
    if valuation.state != State.RUNNING:
        raise LeaseLostError(f"{job_id} is {valuation.state}, not running.")
    if lease is None or lease.number != number:
        raise LeaseLostError(f"Another coordinator has taken over {job_id}.")
    return valuation, lease


def renew(market: Marketplace, numbers: Mapping[str, int]) -> set[str]:
    """Extend these jobs' leases, and return the jobs whose lease is lost."""
    with market.write() as books:
        kept = _current(books.session, numbers)
        for lease in kept:
            lease.expires_at = now() + timedelta(seconds=LEASE_SECONDS)
        return set(numbers) - {lease.valuation_id for lease in kept}


def release(market: Marketplace, job_id: str, number: int) -> None:
    """Leave the job to be claimed at once. This counts as no crash."""
    with market.write() as books:
        for lease in _current(books.session, {job_id: number}):
            lease.working, lease.expires_at = False, None


def mark_working(market: Marketplace, job_id: str, number: int, working: bool) -> None:
    """A crash is held only against the jobs that were then at work, and not those that waited."""
    with market.write() as books:
        held(books.session, job_id, number)[1].working = working


def _current(session: Session, numbers: Mapping[str, int]) -> list[Lease]:
    leases = session.scalars(select(Lease).where(Lease.valuation_id.in_(numbers)))
    return [lease for lease in leases if lease.number == numbers[lease.valuation_id]]
