"""Audit a database in place: its log, and every table that must follow from the log."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import Engine, Executable, func, select
from sqlalchemy.orm import Session

from fedworth import proofs
from fedworth.errors import VerificationError
from fedworth_marketplace.audit.checking import Audit, Claim, Report
from fedworth_marketplace.audit.offline import read_claim
from fedworth_marketplace.audit.replay import WrongEntryError
from fedworth_marketplace.db.database import transaction
from fedworth_marketplace.db.records import (
    Account,
    Charter,
    LogEntry,
    LogHash,
    Posting,
    Rotation,
    SignedCheckpoint,
    ValuationFile,
)
from fedworth_marketplace.ledger.entries import Event, Measured, Rotated, Terms
from fedworth_marketplace.ledger.log import as_bytes
from fedworth_marketplace.valuations.orders import FileKind, sha256
from fedworth_marketplace.valuations.retention import UPLOADED


def verify_live(engine: Engine, key: str, since: Path | None = None) -> Report:
    """Audit the stored log, and compare balances, postings, hashes and checkpoints with it.

    It reads one snapshot, so a server may go on writing. Raises as `Audit` does.
    """
    verifier, earlier = proofs.VerifierKey.parse(key), read_claim(since) if since else None
    with transaction(engine) as session, ExitStack() as cursors:
        latest = session.scalar(
            select(SignedCheckpoint.note).order_by(SignedCheckpoint.size.desc()).limit(1)
        )
        claim = Claim("The database's latest checkpoint", latest or "")
        audit = Audit(verifier, claim, earlier, partial(_read_evidence, session))
        tables = _Tables(session, cursors)
        for position, content in tables.entries:
            index = audit.tree.size
            event, subtrees = audit.add(content)
            if position != index:
                raise WrongEntryError(index, f"The database keeps it as entry {position}.")
            tables.compare(index, event, subtrees)
            tables.compare_checkpoint(audit)
        report = audit.finish()
        tables.finish(report)
        _compare_charter(session, verifier, report)
        _compare_balances(tables.stream(select(Account.id, Account.balance)), report)
    return report


class _Cursor:
    """Rows in the order of their first column, which is a place in the log."""

    def __init__(self, rows: Iterator[Sequence[Any]]) -> None:
        self._rows, self.ahead = rows, next(rows, None)

    def take(self, place: int) -> list[tuple[Any, ...]]:
        taken = []
        while self.ahead is not None and self.ahead[0] <= place:
            taken.append(tuple(self.ahead))
            self.ahead = next(self._rows, None)
        return taken


class _Tables:
    """Reads each table once, in step with the log."""

    def __init__(self, session: Session, cursors: ExitStack) -> None:
        self._session, self._cursors = session, cursors
        self.entries = self._ordered(LogEntry.position, as_bytes(LogEntry.content))
        self._postings = _Cursor(self._ordered(Posting.entry, Posting.account_id, Posting.amount))
        self._rotations = _Cursor(self._ordered(Rotation.entry))
        self._checkpoints = _Cursor(self._ordered(SignedCheckpoint.size, SignedCheckpoint.note))
        self._levels: dict[int, _Cursor] = {}

    def stream(self, query: Executable) -> Iterator[Sequence[Any]]:
        rows = self._session.connection().execute(query.execution_options(yield_per=200))
        return iter(self._cursors.enter_context(closing(rows)))

    def compare(self, index: int, event: Event, subtrees: dict[tuple[int, int], bytes]) -> None:
        if sorted(self._postings.take(index)) != _postings_of(index, event):
            raise WrongEntryError(index, "The database's postings are not the money that it moves.")
        if self._rotations.take(index) != ([(index,)] if isinstance(event, Rotated) else []):
            raise WrongEntryError(index, "The database's list of key rotations disagrees with it.")
        if isinstance(event, Terms):
            self._compare_uploads(index, event)
        for (level, position), digest in subtrees.items():
            if level not in self._levels:
                hashes = select(LogHash.position, as_bytes(LogHash.digest)).where(
                    LogHash.level == level
                )
                self._levels[level] = _Cursor(self.stream(hashes.order_by(LogHash.position)))
            if self._levels[level].take(position) != [(position, digest)]:
                raise WrongEntryError(
                    index, f"The database's hash at level {level} does not follow from it."
                )

    def compare_checkpoint(self, audit: Audit) -> None:
        """Not only the latest counts, since proofs are served under any of them."""
        for size, note in self._checkpoints.take(audit.tree.size):
            claim = Claim(f"The database's checkpoint of {size} entries", note)
            signed = claim.read(audit.keys)
            if (size, signed.size, signed.root) != (audit.tree.size, size, audit.tree.root()):
                raise VerificationError(f"{claim.name} is not of the entries that it holds now.")

    def finish(self, report: Report) -> None:
        complete_subtrees = 2 * report.entries - report.entries.bit_count()
        stored = self._session.scalar(select(func.count()).select_from(LogHash))
        surplus = {
            "postings": self._postings.ahead is not None,
            "key rotations": self._rotations.ahead is not None,
            "checkpoints": self._checkpoints.ahead is not None,
            "hashes": stored != complete_subtrees,
        }
        for table in filter(surplus.get, surplus):
            raise VerificationError(f"The database holds {table} that belong to no entry.")

    def _compare_uploads(self, index: int, terms: Terms) -> None:
        """An upload is deleted in time, but until then it is the one that the terms name."""
        logged = {
            FileKind.VALIDATION: terms.validation_sha256,
            FileKind.START: terms.start_sha256,
            FileKind.BASE: terms.base_sha256,
        }
        stored = select(ValuationFile.kind, as_bytes(ValuationFile.content)).where(
            ValuationFile.valuation_id == terms.valuation, UPLOADED
        )
        for kind, content in self._session.execute(stored):
            if sha256(content) != logged[FileKind(kind)]:
                raise WrongEntryError(
                    index, f"The database holds another {kind} file than it names."
                )

    def _ordered(self, *columns: Any) -> Iterator[Sequence[Any]]:
        return self.stream(select(*columns).order_by(columns[0]))


def _read_evidence(session: Session, measured: Measured) -> bytes:
    content = session.scalar(
        select(as_bytes(ValuationFile.content)).where(
            ValuationFile.valuation_id == measured.valuation,
            ValuationFile.kind == FileKind.EVIDENCE,
            ValuationFile.name == measured.sha256,
        )
    )
    if content is None or sha256(content) != measured.sha256:
        raise VerificationError("The database does not hold evidence with the logged hash.")
    return content


def _postings_of(index: int, event: Event) -> list[tuple[int, str, int]]:
    moved = event.transfer()
    if moved is None or not moved.amount:
        return []
    return sorted([(index, moved.source, -moved.amount), (index, moved.target, moved.amount)])


def _compare_charter(session: Session, key: proofs.VerifierKey, report: Report) -> None:
    stored = [
        (charter.origin, charter.first_key, charter.currency, charter.decimals, charter.log_size)
        for charter in session.scalars(select(Charter))
    ]
    currency = report.currency
    if stored != [(report.origin, str(key), currency.code, currency.decimals, report.entries)]:
        raise VerificationError("The database misstates the log's key, currency or size.")


def _compare_balances(accounts: Iterator[Sequence[Any]], report: Report) -> None:
    unseen, money = dict(report.balances), report.currency.format
    for account, stored in accounts:
        if stored != (logged := unseen.pop(account, 0)):
            # SQLite lets a column of integers hold anything.
            shown = money(stored) if isinstance(stored, int) else repr(stored)
            raise VerificationError(
                f"The database gives {account} {shown}, but the log gives it {money(logged)}."
            )
    for account, logged in unseen.items():
        raise VerificationError(
            f"The database lacks {account}, to which the log gives {money(logged)}."
        )
