"""A valuation as the coordinator runs it: claim, roster, model, batches, then settle or fail.

Each function is one transaction. An escrow resolves once, because `settle`, `fail` and `cancel`
read the job's state under the same lock under which they end it. `lease` is the number of the
caller's claim.
"""

import json
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from fedworth.errors import InputError, VerificationError
from fedworth.model_scores import ModelScores
from fedworth.proofs import hash_terms
from fedworth.proofs.conditions import MAX_SCORE, Scored
from fedworth.valuation import Estimate, Split, owners_in
from fedworth.valuation.sharing import Groups
from fedworth_marketplace.db.records import Pool, Principal, ValuationFile, ValuationRecord, now
from fedworth_marketplace.db.records.jobs import Lease, SavedBatch
from fedworth_marketplace.errors import ConflictError, ForbiddenError, NotFoundError
from fedworth_marketplace.ledger import checks, entries, log
from fedworth_marketplace.market import Marketplace
from fedworth_marketplace.parties import contributors
from fedworth_marketplace.parties.principals import Role
from fedworth_marketplace.valuations import (
    challenges,
    endings,
    leases,
    orders,
    refund_limit,
    rosters,
)
from fedworth_marketplace.valuations.orders import FileKind, State
from fedworth_marketplace.valuations.reasons import Reason
from fedworth_marketplace.valuations.rosters import Player as Player
from fedworth_marketplace.valuations.rosters import record_roster as record_roster

MAX_CRASHES = 5


@dataclass(frozen=True)
class PoolNode:
    contributor: str
    contributor_name: str
    public_key: str
    joined_at: datetime


@dataclass(frozen=True)
class Choice:
    """The model that `auto` chose, and what the buyer should know of how."""

    model: dict[str, Any]
    warnings: list[str]


@dataclass(frozen=True)
class Job:
    """`terms_entry` is the log entry itself, which nodes read and hash. `nodes` are those that
    were in the pool at this claim, in the order of joining. `started_at` is of the first claim,
    and `roster` and `choice` are what an earlier one logged."""

    id: str
    terms: entries.Terms
    terms_entry: bytes
    terms_hash: bytes
    schema: dict[str, Any]
    settings: dict[str, Any]
    nodes: tuple[PoolNode, ...]
    lease: int
    crashes: int
    started_at: datetime
    roster: rosters.LoggedRoster | None
    choice: Choice | None
    buyer_name: str


@dataclass(frozen=True)
class Files:
    """The buyer's. A table is its content and its name."""

    validation: tuple[bytes, str]
    base: tuple[bytes, str] | None
    start: bytes | None


@dataclass(frozen=True)
class Challenge:
    coalitions: int
    transcript: bytes


@dataclass(frozen=True)
class Outcome:
    """`estimate` is in the roster's order, without the dropped. `model` is trained on those with a
    positive weight who are not `left_out`, and has the `scores`. It may be None if a refund is due.
    `summary` is JSON that the buyer is shown after settlement."""

    evidence: bytes
    estimate: Estimate
    model: bytes | None
    summary: Mapping[str, Any]
    left_out: Collection[str] = ()
    scores: ModelScores | None = None
    row_vectors: bytes | None = None
    challenge: Challenge | None = None


def claim(
    market: Marketplace, besides: Collection[str] = (), most_refunds: int | None = None
) -> Job | None:
    """Take the oldest job that is queued, or whose lease has run out. No two callers get the same.

    A job that keeps bringing its coordinator down is refunded here. So is a queued one whose buyer
    has had `most_refunds` in a day, or placing many orders at once would get round that limit.
    Raises BehindError if the database is behind its log.
    """
    # A job that cannot be settled would be trained for nothing, and counted as crashing.
    market.check_published()
    with market.write() as books:
        while valuation := leases.oldest_free(books.session, besides):
            barred = refund_limit.barred_until(books.session, valuation.buyer_id, most_refunds)
            if barred and valuation.state == State.QUEUED:
                endings.refund(books, valuation, "failed", Reason.TOO_MANY_REFUNDS)
                continue
            lease = leases.take(books.session, valuation.id)
            if lease.crashes < MAX_CRASHES:
                return _start(books.session, valuation, lease)
            endings.refund(books, valuation, "failed", Reason.CRASHED)
        return None


def files_of(market: Marketplace, job_id: str, *, lease: int) -> Files:
    with market.read() as session:
        leases.held(session, job_id, lease)
        validation = session.get_one(ValuationFile, (job_id, FileKind.VALIDATION))
        base = session.get(ValuationFile, (job_id, FileKind.BASE))
        start = session.get(ValuationFile, (job_id, FileKind.START))
        return Files(
            (validation.content, validation.name),
            (base.content, base.name) if base else None,
            start.content if start else None,
        )


def pin_inputs(
    market: Marketplace, job_id: str, inputs: dict[str, Any], *, lease: int
) -> dict[str, Any]:
    """Keep the way from rows to a model's inputs, or give the one that an earlier claim kept."""
    with market.write() as books:
        _, held = leases.held(books.session, job_id, lease)
        pinned = held.inputs = held.inputs or inputs
        return pinned


def record_choice(market: Marketplace, job_id: str, choice: Choice, *, lease: int) -> None:
    """Log the model. Raises VerificationError, and writes nothing, if that would fail an audit."""
    with market.write() as books:
        valuation, _ = leases.held(books.session, job_id, lease)
        chosen = entries.Chosen(valuation=job_id, model=choice.model)
        due = valuation.seed is not None and not valuation.summary
        checks.check_choice(chosen, orders.terms_of(books.session, valuation), due=due)
        books.record(chosen)
        valuation.summary = asdict(choice)


def has_ended(market: Marketplace, job_id: str) -> bool:
    with market.read() as session:
        return session.get_one(ValuationRecord, job_id).ended_at is not None


def save_batch(market: Marketplace, job_id: str, content: bytes, *, lease: int) -> None:
    with market.write() as books:
        leases.held(books.session, job_id, lease)[1].crashes = 0
        last = select(func.max(SavedBatch.number)).where(SavedBatch.valuation_id == job_id)
        number = (books.session.scalar(last) or 0) + 1
        books.session.add(SavedBatch(valuation_id=job_id, number=number, content=content))


def saved_batches(market: Marketplace, job_id: str) -> Sequence[bytes]:
    with market.read() as session:
        query = select(SavedBatch.content).where(SavedBatch.valuation_id == job_id)
        return session.scalars(query.order_by(SavedBatch.number)).all()


def report_progress(
    market: Marketplace, job_id: str, trainings: int, planned: int | None, *, lease: int
) -> None:
    """The precision follows from the values, so a buyer, who may yet cancel, is not shown it."""
    with market.write() as books:
        valuation, _ = leases.held(books.session, job_id, lease)
        # SQLite would store a NumPy integer as bytes.
        valuation.trainings = int(trainings)
        valuation.planned_trainings = None if planned is None else int(planned)


def settle(market: Marketplace, job_id: str, outcome: Outcome, *, lease: int) -> Split:
    """Log the evidence, the values and the payouts, move the money and sign, all or nothing.

    Raises VerificationError, and writes nothing, if the outcome would fail an audit. That
    includes NodeLeftError, after which the player must be dropped.
    """
    # Recomputing may take seconds, so it is done before the lock is taken.
    with market.read() as session:
        valuation, _ = leases.held(session, job_id, lease)
        terms = orders.terms_of(session, valuation)
        rows = rosters.distinct_rows(session, valuation)
        groups, asks = rosters.copies_of(session, valuation), rosters.asks_of(session, valuation)
    if valuation.seed is None:
        raise ConflictError(f"{job_id} cannot be settled before its roster is recorded.")
    checks.check_model_known(terms, chosen=bool(valuation.summary))
    split, scored, payouts = _checked_payouts(terms, valuation.seed, rows, groups, asks, outcome)
    # An unbounded interval becomes null: infinity is not JSON, and PostgreSQL would refuse it.
    summary = json.loads(json.dumps(dict(outcome.summary)), parse_constant=lambda _: None)

    with market.write() as books:
        valuation, held = leases.held(books.session, job_id, lease)
        rosters.require_none_left(books.session, valuation)
        challenge = outcome.challenge
        measured = entries.Measured(
            valuation=job_id,
            sha256=orders.keep(books, job_id, FileKind.EVIDENCE, outcome.evidence),
            scored=scored,
            challenged=challenge.coalitions if challenge else 0,
            transcript_sha256=orders.keep(books, job_id, FileKind.TRANSCRIPT, challenge.transcript)
            if challenge
            else None,
        )
        checks.check_challenge(measured, terms, challenges.standing(books.session, valuation, held))
        books.record(measured)
        for participant, payout in zip(
            orders.players_of(books.session, valuation), payouts, strict=True
        ):
            participant.payout_entry = books.record(payout)
        if split.refund:
            cause = checks.refund_cause(split)
            endings.refund(books, valuation, cause, _reason(cause, scored))
        elif outcome.model is None:
            raise InputError(f"{job_id} pays contributors, so its buyer is owed a model.")
        else:
            valuation.fee, valuation.summary = split.fee, summary
            valuation.trainings = int(outcome.estimate.trainings)
            planned = valuation.planned_trainings or 0
            valuation.planned_trainings = max(planned, valuation.trainings)
            if not outcome.estimate.exact:
                valuation.precision = _finite(outcome.estimate.precision)
            vectors = outcome.row_vectors
            books.record(
                entries.Settled(
                    valuation=job_id,
                    fee=split.fee,
                    model_sha256=orders.keep(books, job_id, FileKind.MODEL, outcome.model),
                    vectors_sha256=orders.keep(books, job_id, FileKind.ROW_VECTORS, vectors)
                    if vectors
                    else None,
                    outcome_sha256=endings.close(books, valuation, State.SETTLED),
                )
            )
    return split


def fail(market: Marketplace, job_id: str, reason: Reason, *, lease: int) -> bool:
    """Refund the budget and tell the buyer why. False if the job had ended or changed hands."""
    with market.write() as books:
        valuation = books.session.get(ValuationRecord, job_id)
        latest = books.session.get(Lease, job_id)
        if valuation is None:
            raise NotFoundError(f"There is no valuation {job_id!r}.")
        if valuation.ended_at or (latest and latest.number != lease):
            return False
        endings.refund(books, valuation, "failed", reason)
        return True


def cancel(market: Marketplace, caller: Principal, valuation_id: str) -> ValuationRecord:
    """Refund a queued or running job, for its buyer or the operator. Its coordinator then stops.

    A job that was already refunded stays as it is. Raises ConflictError for a settled one.
    """
    with market.write() as books:
        valuation = orders.get(books.session, caller, valuation_id)
        if caller.role != Role.OPERATOR and caller.id != valuation.buyer_id:
            raise ForbiddenError("Only its buyer or the operator can cancel a valuation.")
        if valuation.state == State.SETTLED:
            raise ConflictError(f"{valuation.id} is already settled, so it cannot be cancelled.")
        if valuation.state != State.REFUNDED:
            own = caller.id == valuation.buyer_id
            reason = Reason.BUYER_CANCELLED if own else Reason.OPERATOR_CANCELLED
            endings.refund(books, valuation, "cancelled", reason)
        return valuation


def _start(session: Session, valuation: ValuationRecord, lease: Lease) -> Job:
    started_at = valuation.started_at or now()
    valuation.state, valuation.started_at = State.RUNNING, started_at
    terms = orders.terms_of(session, valuation)
    terms_entry = log.entry_at(session, valuation.terms_entry)
    return Job(
        id=valuation.id,
        terms=terms,
        terms_entry=terms_entry,
        terms_hash=hash_terms(terms_entry),
        schema=session.get_one(Pool, valuation.pool_id).schema,
        settings=terms.ordered,
        nodes=tuple(
            PoolNode(node.contributor_id, node.contributor.name, node.public_key, node.created_at)
            for node in contributors.nodes_of(session, valuation.pool_id)
        ),
        lease=lease.number,
        crashes=lease.crashes,
        started_at=started_at,
        roster=rosters.roster_of(session, valuation),
        choice=Choice(**valuation.summary) if valuation.summary else None,
        buyer_name=session.get_one(Principal, valuation.buyer_id).name,
    )


def _checked_payouts(
    terms: entries.Terms,
    seed: int,
    rows: Mapping[str, int],
    groups: Groups,
    asks: Mapping[str, int],
    outcome: Outcome,
) -> tuple[Split, Scored | None, list[entries.Payout]]:
    """`rows` are each player's, in the roster's order."""
    if len(rows) != len(outcome.estimate.values):
        raise InputError(f"The roster needs {len(rows)} values and standard errors.")
    recomputed = checks.check_evidence(outcome.evidence, terms, seed, list(rows), groups)
    owners = owners_in(rows, outcome.estimate)
    split = checks.split_of(terms, owners, groups, asks)
    scored = _scored(outcome.scores) if checks.score_decides(terms, split) else None
    if set(outcome.left_out) != split.forgone.keys():
        raise VerificationError("The model does not leave out exactly those whose asks are unmet.")
    split = checks.under_conditions(terms, split, scored)
    challenged = outcome.challenge.coalitions if outcome.challenge else 0
    payouts = checks.payouts_of(terms, owners, groups, asks, split, challenged)
    for payout, expected in zip(payouts, recomputed, strict=True):
        checks.check_value(payout, expected)
    return split, scored, payouts


def _scored(scores: ModelScores | None) -> Scored | None:
    if scores is None:
        return None
    score, gain = (
        found and max(-MAX_SCORE, min(found, MAX_SCORE))
        for found in map(_finite, (scores.model[scores.metric], scores.gain))
    )
    return Scored(score=score, gain=gain)


def _finite(number: float | None) -> float | None:
    return float(number) if number is not None and math.isfinite(number) else None


def _reason(cause: entries.RefundCause, scored: Scored | None) -> Reason:
    if cause == "conditions":
        return Reason.GUARANTEE if scored else Reason.REQUIRED_UNPAID
    return Reason.ASKS if cause == "asks" else Reason.NO_VALUE
