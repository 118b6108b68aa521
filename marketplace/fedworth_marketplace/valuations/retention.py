"""A buyer's validation set, start and base are deleted in time. The log keeps their hashes."""

from datetime import datetime, timedelta

from sqlalchemy import delete, select

from fedworth_marketplace.db.database import flush_journal
from fedworth_marketplace.db.records import ValuationFile, ValuationRecord
from fedworth_marketplace.market import Marketplace
from fedworth_marketplace.valuations.orders import FileKind, terms_of

UPLOADED = ValuationFile.kind.in_((FileKind.VALIDATION, FileKind.START, FileKind.BASE))
EXPIRING = UPLOADED | ValuationFile.kind.in_((FileKind.ROW_VECTORS, FileKind.TRANSCRIPT))
"""With what derives from the validation set, or is of no use without it."""


def kept_until(ended_at: datetime | None, days: int) -> datetime | None:
    return ended_at and ended_at + timedelta(days=days)


def sweep(market: Marketplace, moment: datetime) -> list[str]:
    """Delete what is due at that moment. Returns the ids of the valuations that it belonged to."""
    holding = select(ValuationRecord).where(
        ValuationRecord.id.in_(select(ValuationFile.valuation_id).where(EXPIRING))
    )
    with market.read() as session:
        due = [
            each.id
            for each in session.scalars(holding).all()
            if (until := kept_until(each.ended_at, terms_of(session, each).validation_days))
            if until <= moment
        ]
    for valuation in due:
        with market.write() as books:
            books.session.execute(
                delete(ValuationFile).where(ValuationFile.valuation_id == valuation, EXPIRING)
            )
    # Also when nothing was due, as a reader or a crash may have kept the last sweep from it.
    flush_journal(market.engine)
    return due
