"""A contributor's receipts, made from the log when they are asked for."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from fedworth import proofs
from fedworth_marketplace.db.records import Participant
from fedworth_marketplace.ledger import log


def page(
    session: Session, contributor_id: str, start: int, limit: int, size: int | None = None
) -> dict[int, str]:
    """By the payout's index, from `start` on, under the checkpoint of `size` or the latest."""
    checkpoint, read = log.checkpoint_at(session, size), log.hashes(session)
    handovers = log.handovers(session, checkpoint.size)

    def proven(index: int) -> tuple[bytes, str]:
        return log.entry_at(session, index), log.prove(index, checkpoint, read)

    payouts = select(Participant.payout_entry).where(
        Participant.contributor_id == contributor_id,
        Participant.payout_entry >= start,
        Participant.payout_entry < checkpoint.size,
    )
    founding = proven(0)
    return {
        index: proofs.write_receipt(proven(index), founding, handovers)
        for index in session.scalars(payouts.order_by(Participant.payout_entry).limit(limit)).all()
        if index is not None
    }
