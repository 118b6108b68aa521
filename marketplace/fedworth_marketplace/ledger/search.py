"""Find entries by their day, kind, party or valuation."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import get_args

from sqlalchemy import ColumnElement, LargeBinary, func, literal, or_, select
from sqlalchemy.orm import Session

from fedworth.errors import InputError
from fedworth_marketplace.db.records import LogEntry, Payment, Posting, ValuationRecord
from fedworth_marketplace.errors import ConflictError, NotFoundError
from fedworth_marketplace.ledger import entries, log
from fedworth_marketplace.money import accounts
from fedworth_marketplace.parties.principals import clean_name

KINDS: tuple[str, ...] = tuple(
    each.model_fields["kind"].default for each in get_args(entries.Event)
)


@dataclass(frozen=True)
class Period:
    """Whole days in UTC, both included. Either end may be open."""

    start: date | None = None
    end: date | None = None

    def __post_init__(self) -> None:
        if self.start and self.end and self.end < self.start:
            raise InputError(f"The period ends on {self.end}, before it starts on {self.start}.")

    def __bool__(self) -> bool:
        return bool(self.start or self.end)


@dataclass(frozen=True)
class Filter:
    """`party` is a name, an id or `fees`. `valuation` is an id, or the start of one."""

    period: Period
    party: str = ""
    kind: str = ""
    valuation: str = ""


def span(session: Session, period: Period) -> range:
    """The period's entries, by bisection. Even if the clock was once set back, each entry falls
    in exactly one of a run of periods, so one's closing balance is the next one's opening."""
    indices = range(log.latest_checkpoint(session).size)

    def day(index: int) -> str:
        return log.read_all(session, [index])[index].time[: len("YYYY-MM-DD")]

    return range(
        bisect_left(indices, period.start.isoformat(), key=day) if period.start else 0,
        bisect_right(indices, period.end.isoformat(), key=day) if period.end else len(indices),
    )


def moves(account_id: str) -> ColumnElement[bool]:
    """Whether a posting is the account's own, or that of a payment to it."""
    payments = select(Payment.id).where(Payment.contributor_id == account_id)
    return or_(Posting.account_id == account_id, Posting.account_id.in_(payments))


def find(
    session: Session, wanted: Filter, among: range, limit: int, *, newest_first: bool = False
) -> Sequence[int]:
    """The indices of the entries that meet all of the filter."""
    days, position = span(session, wanted.period), LogEntry.position
    query = select(position).where(
        position >= max(days.start, among.start), position < min(days.stop, among.stop)
    )
    if wanted.kind:
        if wanted.kind not in KINDS:
            raise InputError(f"An entry's kind is one of {', '.join(sorted(KINDS))}.")
        query = query.where(_holds(session, f'"kind":"{wanted.kind}"'))
    if wanted.valuation:
        valuation = _valuation(session, wanted.valuation)
        query = query.where(_holds(session, f'"valuation":"{valuation}"'))
    if wanted.party:
        account = accounts.find(session, wanted.party)
        concerns: ColumnElement[bool] = position.in_(select(Posting.entry).where(moves(account)))
        if account != entries.FEES:
            concerns |= _holds(session, f'"{account}"')
        query = query.where(concerns)
    order = position.desc() if newest_first else position
    return session.scalars(query.order_by(order).limit(limit)).all()


def earned(session: Session, contributor_id: str) -> int:
    """The sum of its payouts, with those that were recovered after a restore."""
    paid = or_(*(_holds(session, f'"kind":"{kind}"') for kind in ("payout", "recovery")))
    query = (
        select(func.sum(Posting.amount))
        .join(LogEntry, LogEntry.position == Posting.entry)
        .where(Posting.account_id == contributor_id, paid)
    )
    return int(session.scalar(query) or 0)


def _holds(session: Session, json: str) -> ColumnElement[bool]:
    """Entries are canonical JSON, in which a quotation mark inside a text is escaped."""
    content, part = log.as_bytes(LogEntry.content), literal(json.encode(), LargeBinary)
    if session.get_bind().dialect.name == "postgresql":
        return func.pg_catalog.position(content, part) > 0
    return func.instr(content, part) > 0


def _valuation(session: Session, given: str) -> str:
    start = f"valuation_{clean_name(given).removeprefix('valuation_')}"
    query = select(ValuationRecord.id).where(ValuationRecord.id.startswith(start, autoescape=True))
    found = session.scalars(query.limit(2)).all()
    if not found:
        raise NotFoundError(f"There is no valuation {given!r}. List them to see their ids.")
    if len(found) > 1:
        raise ConflictError(f"The ids of several valuations start with {given!r}. Give more of it.")
    return found[0]
