"""Hold the tables of valuations, their seats, their files and their leases to the log."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from sqlalchemy import select
from sqlalchemy.orm import lazyload, undefer

from fedworth_marketplace.audit.stored import About, Stored, name_of, readable, surplus, wrong
from fedworth_marketplace.db.records import Participant, ValuationFile, ValuationRecord
from fedworth_marketplace.db.records.jobs import Lease, SavedBatch
from fedworth_marketplace.errors import DamagedError
from fedworth_marketplace.ledger import commitments, entries
from fedworth_marketplace.ledger.log import as_bytes
from fedworth_marketplace.valuations.orders import FileKind, State, sha256

StepT = TypeVar("StepT", bound=entries.Step)

_NAMED_BY_BUYER = (FileKind.VALIDATION, FileKind.BASE)


@dataclass
class _History:
    """A valuation's entries so far."""

    first: entries.Entry
    terms: entries.Terms
    steps: dict[int, entries.Step] = field(default_factory=dict)

    @property
    def index(self) -> int:
        return max(self.steps, default=self.first.index)

    def all(self, kind: type[StepT]) -> dict[int, StepT]:
        return {index: step for index, step in self.steps.items() if isinstance(step, kind)}

    def last(self, kind: type[StepT]) -> StepT | None:
        return next(reversed(self.all(kind).values()), None)


class ValuationRows:
    """Compares a valuation at its last entry, and so keeps only those that are open."""

    def __init__(self, stored: Stored) -> None:
        self._stored = stored
        self._ordered = stored.cursor(ValuationRecord.terms_entry, ValuationRecord.id)
        self._open: dict[str, _History] = {}

    def compare(self, entry: entries.Entry) -> None:
        event = entry.event
        for index, valuation in self._ordered.take(entry.index):
            if not isinstance(event, entries.Terms) or (index, valuation) != (
                entry.index,
                event.valuation,
            ):
                raise surplus(ValuationRecord.__tablename__, valuation)
        if isinstance(event, entries.Terms):
            self._open[event.valuation] = _History(entry, event)
        elif isinstance(event, entries.Step):
            self._open[event.valuation].steps[entry.index] = event
            if isinstance(event, entries.Settled | entries.Refunded):
                self._compare_ended(self._open.pop(event.valuation), event, entry.time)

    def finish(self) -> None:
        for history in self._open.values():
            self._compare_open(history)
        self._ordered.finish()
        for table in (Lease, SavedBatch):
            jobs = self._stored.session.scalars(select(table.valuation_id).distinct())
            for valuation in sorted({*jobs} - self._open.keys()):
                raise surplus(table.__tablename__, valuation)

    def _compare_common(self, history: _History, *, ended: bool) -> ValuationRecord:
        terms, first, roster = history.terms, history.first, history.last(entries.RosterClosed)
        row = self._stored.get(ValuationRecord, terms.valuation, first.index)
        self._stored.hold(
            row,
            first.index,
            buyer_id=terms.buyer,
            pool_id=terms.pool,
            terms_entry=first.index,
            created_at=About(first.time),
        )
        self._stored.hold(row, history.index, seed=roster and roster.seed)
        self._compare_seats(history)
        self._compare_files(history, ended=ended)
        return row

    def _compare_ended(
        self, history: _History, end: entries.Settled | entries.Refunded, time: str
    ) -> None:
        row, index = self._compare_common(history, ended=True), history.index
        if isinstance(end, entries.Settled):
            self._stored.hold(row, index, state=State.SETTLED, fee=end.fee, refund=0, reason=None)
        else:
            self._stored.hold(row, index, state=State.REFUNDED, fee=0, refund=end.amount)
        self._stored.hold(row, index, ended_at=About(time))
        with readable(ValuationRecord, row.id):
            outcome = commitments.of_outcome(self._stored.session, row)
        if outcome != end.outcome_sha256:
            why = "has another reason, summary, count, refusal or salt than the log commits to"
            raise wrong(row, index, why)

    def _compare_open(self, history: _History) -> None:
        stored, index = self._stored, history.index
        row, chosen = self._compare_common(history, ended=False), history.last(entries.Chosen)
        # A claim has no entry.
        waits = not history.steps and row.state != State.RUNNING
        stored.hold(row, index, state=State.QUEUED if waits else State.RUNNING)
        stored.hold(row, index, fee=0, refund=0, reason=None, ended_at=None, salt=None)
        with readable(ValuationRecord, row.id):
            if (row.summary["model"] if row.summary else None) != (chosen and chosen.model):
                raise wrong(row, index, "has another model in its `summary` than was chosen")
        committed = history.all(entries.Committed)
        if lease := stored.get(Lease, row.id, index) if committed else stored.find(Lease, row.id):
            at = max(committed, default=None)
            stored.hold(lease, index, commitment_entry=at)
            kept = select(as_bytes(Lease.evidence)).where(Lease.valuation_id == row.id)
            evidence = stored.session.scalar(kept)
            if (evidence and sha256(evidence)) != (at and committed[at].sha256):
                raise wrong(lease, index, "has other `evidence` than the log commits to")

    def _compare_seats(self, history: _History) -> None:
        stored, valuation = self._stored, history.terms.valuation
        query = select(Participant).where(Participant.valuation_id == valuation)
        with readable(Participant, valuation):
            found = stored.session.scalars(query.options(lazyload("*"), undefer(Participant.nodes)))
            seats = {seat.contributor_id: seat for seat in found}

        def take(contributor: str, index: int) -> Participant:
            seat = seats.pop(contributor, None)
            return seat or stored.get(Participant, (valuation, contributor), index)

        dropped = {each.contributor for each in history.all(entries.Dropped).values()}
        paid = {each.contributor: at for at, each in history.all(entries.Payout).items()}
        groups = [each.contributors for each in history.all(entries.Copies).values()]
        for place, (index, agreed) in enumerate(history.all(entries.Agreed).items()):
            who = agreed.contributor
            seat = take(who, index)
            stored.hold(seat, index, place=place, row_count=agreed.rows)
            playing = {"player": None} if who in dropped else {"player": place, "refusal": None}
            stored.hold(seat, history.index, payout_entry=paid.get(who), **playing)
            with readable(Participant, (valuation, who)):
                if not _keeps(seat.nodes or {}, agreed, groups):
                    raise wrong(seat, index, "has other `nodes` than agreed")
        for index, refused in history.all(entries.Refused).items():
            unseated = dict.fromkeys(("player", "place", "nodes", "payout_entry"))
            stored.hold(take(refused.contributor, index), index, row_count=0, **unseated)
        for contributor in seats:
            raise surplus(Participant.__tablename__, (valuation, contributor))

    def _compare_files(self, history: _History, *, ended: bool) -> None:
        """Uploads, and what is of no use without them, are deleted some time after the end."""
        terms, measured = history.terms, history.last(entries.Measured)
        settled, index = history.last(entries.Settled), history.index
        uploads: dict[str, object] = {
            FileKind.VALIDATION: terms.validation_sha256,
            FileKind.START: terms.start_sha256,
            FileKind.BASE: terms.base_sha256,
        }
        lasting: dict[str, object] = {
            FileKind.EVIDENCE: measured and measured.sha256,
            FileKind.MODEL: settled and settled.model_sha256,
        }
        expiring: dict[str, object] = {
            FileKind.TRANSCRIPT: measured and measured.transcript_sha256,
            FileKind.ROW_VECTORS: settled and settled.vectors_sha256,
        }
        missing = {kind for kind, due in (lasting | ({} if ended else uploads)).items() if due}
        files = select(ValuationFile.kind, ValuationFile.name, as_bytes(ValuationFile.content))
        own = files.where(ValuationFile.valuation_id == terms.valuation)
        for kind, name, content in self._stored.session.execute(own):
            key, due = (terms.valuation, kind), (uploads | lasting | expiring).get(kind)
            if due is None:
                raise surplus(ValuationFile.__tablename__, key)
            if sha256(content) != due or (name != due and kind not in _NAMED_BY_BUYER):
                at = history.first.index if kind in uploads else index
                what = name_of(ValuationFile.__tablename__, key)
                raise DamagedError(f"By entry {at}, {what} is another file than the log names.", at)
            missing.discard(kind)
        for kind in sorted(missing):
            self._stored.get(ValuationFile, (terms.valuation, kind), index)


def _keeps(nodes: dict[str, Any], agreed: entries.Agreed, groups: Sequence[list[str]]) -> bool:
    led = next((group for group in groups if group[0] == agreed.contributor), None)
    distinct = sum(nodes.get("distinct", ())) or agreed.rows
    return (nodes["participations"], distinct, nodes["copies"]) == (
        agreed.nodes,
        agreed.distinct_rows or agreed.rows,
        led,
    )
