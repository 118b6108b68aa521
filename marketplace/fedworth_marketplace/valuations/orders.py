"""A valuation as its buyer sees it: ordering one, following it, and collecting its result."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from fedworth import __version__
from fedworth.errors import InputError
from fedworth.proofs import canonical_json
from fedworth.proofs.conditions import Conditions
from fedworth.valuation import MAX_AMOUNT, PAYOUT_RULES
from fedworth_marketplace.db import idempotency
from fedworth_marketplace.db.records import (
    Participant,
    Pool,
    Posting,
    Principal,
    ValuationFile,
    ValuationRecord,
    new_id,
    now,
)
from fedworth_marketplace.errors import BusyError, ConflictError, DamagedError, NotFoundError
from fedworth_marketplace.ledger import log
from fedworth_marketplace.ledger.entries import (
    OUTSIDE,
    Payout,
    RefundCause,
    Refunded,
    Terms,
    Transfer,
    escrow_of,
)
from fedworth_marketplace.market import Books
from fedworth_marketplace.money import accounts
from fedworth_marketplace.money.currency import Currency
from fedworth_marketplace.parties import contributors, pools
from fedworth_marketplace.parties.principals import OVERSEERS
from fedworth_marketplace.valuations import conditions, refund_limit


class State(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SETTLED = "settled"
    REFUNDED = "refunded"


_OPEN = ValuationRecord.state.in_((State.QUEUED, State.RUNNING))


class FileKind(StrEnum):
    VALIDATION = "validation"
    START = "start"
    BASE = "base"
    EVIDENCE = "evidence"
    MODEL = "model"
    ROW_VECTORS = "vectors"
    TRANSCRIPT = "transcript"


@dataclass(frozen=True)
class Order:
    """`settings` are normalised, and they and the files are known to suit the pool.

    `check_size` raises InputError if they cannot be carried out with so many contributors.
    `overrides` are as in the terms. `base` holds the buyer's own training rows.
    `min_score`, `min_gain` and `require` are the buyer's conditions, which `place` checks.
    """

    pool: str
    budget: int
    settings: dict[str, Any]
    validation_name: str
    validation: bytes
    seed: int | None = None
    start: bytes | None = None
    check_size: Callable[[int], object] | None = None
    overrides: dict[str, Any] = field(default_factory=dict)
    base: bytes | None = None
    base_name: str | None = None
    min_score: float | None = None
    min_gain: float | None = None
    require: Sequence[str] = ()
    """Names or ids of contributors."""

    @property
    def start_sha256(self) -> str | None:
        return None if self.start is None else sha256(self.start)

    @property
    def base_sha256(self) -> str | None:
        return None if self.base is None else sha256(self.base)


def place(
    books: Books,
    buyer_id: str,
    order: Order,
    *,
    idempotency_key: str,
    most_open: int | None = None,
    most_refunds: int | None = None,
) -> ValuationRecord:
    """Log the terms, put the budget in escrow and queue the job.

    `most_open` is how many valuations a buyer may have queued or running. It may order no more
    while `most_refunds` that nodes had answered were refunded in the last 24 hours.
    """
    pool = pools.get(books.session, order.pool)
    request = {
        "kind": "terms",
        "pool": pool.id,
        "budget": order.budget,
        "settings": order.settings,
        "validation": sha256(order.validation),
        "start": order.start_sha256,
        "seed": order.seed,
    }
    # Only where given, so that a key that was used before an upgrade still finds its order.
    later = {
        "overrides": order.overrides,
        "base": order.base_sha256,
        "require": sorted(order.require),
    }
    request |= {key: value for key, value in later.items() if value}
    bounds = {"min_score": order.min_score, "min_gain": order.min_gain}
    request |= {key: repr(value) for key, value in bounds.items() if value is not None}

    def queue() -> str:
        check(books.session, books.currency, buyer_id, order, most_open, most_refunds)
        return _queue(books, buyer_id, pool, order)

    valuation_id = idempotency.once(books, buyer_id, idempotency_key, request, queue)
    return books.session.get_one(ValuationRecord, valuation_id)


def check(
    session: Session,
    currency: Currency,
    buyer_id: str,
    order: Order,
    most_open: int | None,
    most_refunds: int | None,
) -> None:
    """Raise InputError if `place` would refuse a new order now. Its files play no part."""
    if most_open is not None:
        _check_room(session, buyer_id, most_open)
    _check_refunds(session, buyer_id, most_refunds)
    pool = pools.get(session, order.pool)
    _check_rules(session, currency, pool, order)
    _conditions(session, pool, order)
    payment = Transfer(buyer_id, OUTSIDE, order.budget)
    accounts.require_funds(session, payment, currency, "Ask the operator to record a deposit.")


def get(session: Session, caller: Principal, valuation_id: str) -> ValuationRecord:
    """A buyer finds only its own valuations; the operator and auditors find all."""
    valuation = session.get(ValuationRecord, valuation_id)
    if valuation is None or (caller.role not in OVERSEERS and valuation.buyer_id != caller.id):
        raise NotFoundError(f"You have no valuation {valuation_id!r}. Check its id.")
    return valuation


def page(session: Session, caller: Principal, after: str, limit: int) -> Sequence[ValuationRecord]:
    """Newest first, starting after the valuation with the id `after`, if one is given."""
    query = select(ValuationRecord).order_by(ValuationRecord.terms_entry.desc()).limit(limit)
    if caller.role not in OVERSEERS:
        query = query.where(ValuationRecord.buyer_id == caller.id)
    if after:
        query = query.where(ValuationRecord.terms_entry < get(session, caller, after).terms_entry)
    return session.scalars(query).all()


def count_by_state(session: Session) -> dict[State, int]:
    query = select(ValuationRecord.state, func.count()).group_by(ValuationRecord.state)
    counts = {row[0]: row[1] for row in session.execute(query)}
    return {state: counts.get(state, 0) for state in State}


def terms_of(session: Session, valuation: ValuationRecord) -> Terms:
    terms = log.event_at(session, valuation.terms_entry, Terms)
    if (terms.valuation, terms.buyer) != (valuation.id, valuation.buyer_id):
        raise DamagedError(f"{valuation.id} is not the order in its terms.", valuation.terms_entry)
    return terms


def players_of(session: Session, valuation: ValuationRecord) -> Sequence[Participant]:
    """Those who agreed, in the order of the game's players."""
    query = select(Participant).where(
        Participant.valuation_id == valuation.id, Participant.player.is_not(None)
    )
    return session.scalars(query.order_by(Participant.player)).all()


def refusals_of(session: Session, valuation: ValuationRecord) -> Sequence[Participant]:
    query = select(Participant).where(
        Participant.valuation_id == valuation.id, Participant.player.is_(None)
    )
    return sorted(session.scalars(query), key=lambda participant: participant.contributor.name)


def payouts_of(session: Session, valuation: ValuationRecord) -> list[tuple[Participant, Payout]]:
    """Read from the log itself, so that a buyer is shown what an auditor checks."""
    _require_settled(valuation)
    return [
        (participant, log.event_at(session, participant.payout_entry, Payout))
        for participant in players_of(session, valuation)
        if participant.payout_entry is not None
    ]


def refund_cause(session: Session, valuation: ValuationRecord) -> RefundCause | None:
    """As it is logged. A refund is the last movement of its valuation's escrow."""
    if valuation.state != State.REFUNDED:
        return None
    last = select(func.max(Posting.entry)).where(Posting.account_id == escrow_of(valuation.id))
    return log.event_at(session, session.scalars(last).one(), Refunded).cause


def model_of(session: Session, valuation: ValuationRecord) -> bytes:
    _require_settled(valuation)
    return session.get_one(ValuationFile, (valuation.id, FileKind.MODEL)).content


def keep(books: Books, job_id: str, kind: FileKind, content: bytes, name: str | None = None) -> str:
    """Store a valuation's file, and return its name: by default, its hash."""
    name = sha256(content) if name is None else name
    books.session.add(ValuationFile(valuation_id=job_id, kind=kind, name=name, content=content))
    return name


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _require_settled(valuation: ValuationRecord) -> None:
    if valuation.state == State.REFUNDED:
        raise ConflictError(f"This valuation was refunded and has no result. {valuation.reason}")
    if valuation.state != State.SETTLED:
        raise ConflictError(f"This valuation is still {valuation.state}. Wait until it is settled.")


def _check_room(session: Session, buyer_id: str, most_open: int) -> None:
    waiting = select(func.count()).where(ValuationRecord.buyer_id == buyer_id, _OPEN)
    if session.scalars(waiting).one() >= most_open:
        raise BusyError(
            f"A buyer may have {most_open:,} valuations queued or running. Wait for one to end, "
            "or cancel one.",
            seconds=60,
        )


def _check_refunds(session: Session, buyer_id: str, most: int | None) -> None:
    if again := refund_limit.barred_until(session, buyer_id, most):
        raise BusyError(
            f"A buyer may have {most:,} valuations refunded in 24 hours, and you have had that "
            f"many. You can order again after {again:%Y-%m-%d %H:%M:%S} UTC.",
            seconds=math.ceil((again - now()).total_seconds()),
        )


def _queue(books: Books, buyer_id: str, pool: Pool, order: Order) -> str:
    terms = Terms(
        valuation=new_id("valuation"),
        buyer=buyer_id,
        pool=pool.id,
        budget=order.budget,
        currency=books.currency.code,
        decimals=books.currency.decimals,
        fee_basis_points=pool.fee_basis_points,
        payout_rule=PAYOUT_RULES[pool.payout_rule].id,
        fewest_contributors=pool.fewest_contributors,
        settings=order.settings,
        overrides=order.overrides,
        seed=order.seed,
        schema_sha256=sha256(canonical_json(pool.schema)),
        validation_sha256=sha256(order.validation),
        start_sha256=order.start_sha256,
        base_sha256=order.base_sha256,
        licence=pool.licence,
        approval_seconds=pool.approval_seconds,
        absence_seconds=pool.absence_seconds,
        validation_days=pool.validation_days,
        merge_copies=pool.merge_copies,
        weight_cap=pool.weight_cap,
        ask_rule="leave-out-v1",
        default_ask=pool.default_ask or 0,
        conditions=_conditions(books.session, pool, order),
        row_values=pool.row_values,
        challenges=pool.challenges,
        most_work=pool.most_work,
        software=f"fedworth {__version__}",
    )
    books.session.add(
        ValuationRecord(
            id=terms.valuation,
            buyer_id=buyer_id,
            pool_id=pool.id,
            terms_entry=books.record(terms),
            state=State.QUEUED,
        )
    )
    books.session.flush()
    keep(books, terms.valuation, FileKind.VALIDATION, order.validation, order.validation_name)
    if order.start is not None:
        keep(books, terms.valuation, FileKind.START, order.start)
    if order.base is not None:
        keep(books, terms.valuation, FileKind.BASE, order.base, order.base_name)
    return terms.valuation


def _conditions(session: Session, pool: Pool, order: Order) -> Conditions | None:
    metric = (order.settings | order.overrides).get("metric", "log_loss")
    return conditions.checked(session, pool, metric, order.min_score, order.min_gain, order.require)


def _check_rules(session: Session, currency: Currency, pool: Pool, order: Order) -> None:
    pools.check_open(pool)
    pools.check_budget(pool, order.budget, currency)
    pools.check_method(pool, order.settings["method"]["name"])
    if order.seed is not None and not pool.buyers_choose_seed:
        raise InputError(
            f"The pool {pool.name!r} does not let buyers choose the seed. Leave it out."
        )
    if order.seed is not None and not 0 <= order.seed <= MAX_AMOUNT:
        raise InputError(f"A seed is a whole number from 0 to {MAX_AMOUNT}.")
    joined = {node.contributor_id for node in contributors.nodes_of(session, pool.id)}
    if len(joined) < pool.fewest_contributors:
        raise ConflictError(
            f"The pool {pool.name!r} needs {pool.fewest_contributors} contributors and has "
            f"{len(joined)}. Try again when more have joined."
        )
    if order.check_size:
        order.check_size(len(joined))
