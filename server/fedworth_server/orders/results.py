"""A stored valuation as its buyer sees it: its progress, and once it is settled its result."""

import math
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from fedworth.api.valuations import Refusal, Result, Share, Valuation
from fedworth.proofs.conditions import Conditions
from fedworth.valuation import logged_rule
from fedworth.valuation.payouts.split import UNITS_PER_VALUE
from fedworth_marketplace.db.records import Principal, ValuationFile, ValuationRecord, now
from fedworth_marketplace.valuations import orders, retention
from fedworth_marketplace.valuations.orders import FileKind, State


def valuation_of(session: Session, valuation: ValuationRecord) -> Valuation:
    terms = orders.terms_of(session, valuation)
    wanted, running = terms.conditions or Conditions(), valuation.state == State.RUNNING
    return Valuation(
        id=valuation.id,
        buyer=valuation.buyer_id,
        pool=valuation.pool_id,
        state=valuation.state,
        budget=terms.budget,
        licence=terms.licence,
        settings=terms.ordered,
        seed=valuation.seed,
        trainings=valuation.trainings,
        planned_trainings=valuation.planned_trainings,
        precision=valuation.precision,
        refusals=[
            Refusal(
                participant.contributor_id,
                participant.contributor.name,
                participant.refusal or "",
                dropped=participant.place is not None,
            )
            for participant in orders.refusals_of(session, valuation)
        ],
        refund=valuation.refund,
        reason=valuation.reason,
        created_at=valuation.created_at,
        ended_at=valuation.ended_at,
        validation_sha256=terms.validation_sha256,
        validation_kept_until=retention.kept_until(valuation.ended_at, terms.validation_days),
        base_sha256=terms.base_sha256,
        validation_name=validation_name(session, valuation),
        min_score=wanted.min_score,
        min_gain=wanted.min_gain,
        guarantee=wanted.guarantee(terms.metric) or None,
        require=sorted(session.get_one(Principal, each).name for each in wanted.require),
        rounds=(valuation.summary or {}).get("rounds", valuation.rounds or 0),
        planned_rounds=valuation.planned_rounds if running else None,
        seconds_left=_seconds_until(valuation.expected_at) if running else None,
        cause=orders.refund_cause(session, valuation),
    )


def validation_name(session: Session, valuation: ValuationRecord) -> str | None:
    """None once the file is deleted."""
    own = select(ValuationFile.name).where(ValuationFile.valuation_id == valuation.id)
    return session.scalar(own.where(ValuationFile.kind == FileKind.VALIDATION))


def result_of(session: Session, valuation: ValuationRecord) -> Result:
    """Raises ConflictError unless the valuation is settled."""
    terms, payouts = orders.terms_of(session, valuation), orders.payouts_of(session, valuation)
    resampled = any(payout.validation_stderr != 0 for _, payout in payouts)
    shares = [
        Share(
            contributor=payout.contributor,
            name=participant.contributor.name,
            rows=participant.row_count,
            value=payout.measured / UNITS_PER_VALUE,
            stderr=_error(payout.stderr),
            payout=payout.amount,
            validation_stderr=_error(payout.validation_stderr) if resampled else None,
            weight=payout.weight / UNITS_PER_VALUE,
            entry=participant.payout_entry,
        )
        for participant, payout in payouts
    ]
    method = terms.ordered["method"]["name"]
    summary, rule = valuation.summary or {}, logged_rule(terms.payout_rule).name
    return Result(
        valuation.id, method, terms.budget, valuation.fee, terms.licence, shares, summary, rule
    )


def _seconds_until(moment: datetime | None) -> int | None:
    """None once it has passed, as it does while a job waits for a node."""
    seconds = math.ceil((moment - now()).total_seconds()) if moment else 0
    return seconds if seconds > 0 else None


def _error(units: int | None) -> float | None:
    return None if units is None else units / UNITS_PER_VALUE
