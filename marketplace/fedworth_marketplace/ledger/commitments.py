"""Salted hashes by which entries commit to what must stay out of the log, such as names.

Released logs must verify for ever, so what goes into each hash never changes.
"""

import hashlib
import json
import secrets

from sqlalchemy import select
from sqlalchemy.orm import Session

from fedworth_marketplace.db.records import Participant, Payment, PaymentDetails, ValuationRecord


def new_salt() -> str:
    """Without one, whoever holds the log could try out likely texts."""
    return secrets.token_hex(16)


def salted(salt: str, text: str) -> str:
    return hashlib.sha256(f"{salt}{text}".encode()).hexdigest()


def of_details(details: Payment | PaymentDetails) -> str | None:
    """None for those of the first release, which have no salt. Neither text has a line end."""
    if details.salt is None:
        return None
    return salted(details.salt, f"\n{details.payee}\n{details.destination}")


def of_outcome(session: Session, valuation: ValuationRecord) -> str | None:
    """Of all that an ended valuation shows and no entry states. None if the first release ended
    it."""
    if valuation.salt is None:
        return None
    refusals = select(Participant.contributor_id, Participant.refusal).where(
        Participant.valuation_id == valuation.id
    )
    shown = {
        "reason": valuation.reason,
        "summary": valuation.summary,
        "trainings": valuation.trainings,
        "planned_trainings": valuation.planned_trainings,
        "precision": valuation.precision,
        "rounds": valuation.rounds,
        "refusals": {row[0]: row[1] for row in session.execute(refusals)},
    }
    return salted(valuation.salt, json.dumps(shown, sort_keys=True))
