"""The books' side of a challenge: the commitment to evidence, and what can be replayed."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from fedworth_marketplace.db.records import Principal, ValuationFile, ValuationRecord
from fedworth_marketplace.db.records.jobs import Lease
from fedworth_marketplace.ledger import entries, log
from fedworth_marketplace.market import Marketplace
from fedworth_marketplace.valuations import leases, orders, retention, rosters


@dataclass(frozen=True)
class Replayable:
    challenged: int
    """How many coalitions were trained again."""
    until: datetime | None
    """None once the transcript is deleted."""
    unchecked: list[str]
    """The names of the contributors with a node that is too old to sign."""


def commit(market: Marketplace, job_id: str, evidence: bytes, *, lease: int) -> tuple[bytes, bytes]:
    """Log the evidence's hash. Returns that entry, and the evidence that the job must settle on:
    after a restart it is the earlier one, since a second try would be a second draw."""
    with market.write() as books:
        valuation, held = leases.held(books.session, job_id, lease)
        if standing(books.session, valuation, held) is None:
            number, sha256 = _number(books.session, valuation), orders.sha256(evidence)
            committed = entries.Committed(valuation=job_id, number=number, sha256=sha256)
            held.commitment_entry, held.evidence = books.record(committed), evidence
        assert held.commitment_entry is not None
        assert held.evidence is not None
        return log.entry_at(books.session, held.commitment_entry), held.evidence


def standing(session: Session, valuation: ValuationRecord, held: Lease) -> entries.Committed | None:
    """The job's commitment, unless a contributor was dropped since."""
    if held.commitment_entry is None:
        return None
    event = entries.read_entry(log.entry_at(session, held.commitment_entry)).event
    assert isinstance(event, entries.Committed)
    return event if event.number == _number(session, valuation) else None


def replayable(session: Session, valuation: ValuationRecord) -> Replayable | None:
    """None unless its scores were challenged."""
    paid = next((each.payout_entry for each in orders.players_of(session, valuation)), None)
    payout = paid and entries.read_entry(log.entry_at(session, paid)).event
    if not isinstance(payout, entries.Payout) or not payout.challenged:
        return None
    kept = select(ValuationFile.kind).filter_by(
        valuation_id=valuation.id, kind=orders.FileKind.TRANSCRIPT
    )
    days, roster = orders.terms_of(session, valuation).validation_days, _roster(session, valuation)
    return Replayable(
        payout.challenged,
        retention.kept_until(valuation.ended_at, days) if session.scalar(kept) else None,
        [
            session.get_one(Principal, player.contributor).name
            for player in roster.players
            if player.contributor not in roster.dropped
            if not all(each.anchor for each in player.participations)
        ],
    )


def _number(session: Session, valuation: ValuationRecord) -> int:
    return 1 + len(_roster(session, valuation).dropped)


def _roster(session: Session, valuation: ValuationRecord) -> rosters.LoggedRoster:
    roster = rosters.roster_of(session, valuation)
    assert roster is not None
    return roster
