"""A limit on a buyer's refunded jobs, so that trying is not free computing."""

from datetime import datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from fedworth_marketplace.db.records import Participant, ValuationRecord, now

DAY = timedelta(days=1)


def barred_until(session: Session, buyer_id: str, most: int | None) -> datetime | None:
    """None unless the buyer has had `most` refunds in the last day.

    A job counts once nodes have answered its offer, since a refusal too says something of rows.
    """
    if most is None:
        return None
    refunds = select(ValuationRecord.ended_at).where(
        ValuationRecord.buyer_id == buyer_id,
        ValuationRecord.refund > 0,
        ValuationRecord.id.in_(select(Participant.valuation_id)),
        ValuationRecord.ended_at > now() - DAY,
    )
    latest_first = refunds.order_by(ValuationRecord.ended_at.desc())
    ended_at = session.scalar(latest_first.offset(most - 1).limit(1))
    return ended_at and ended_at + DAY
