"""Audit a database in place: its log, and every table that must follow from the log."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

from sqlalchemy import Engine, func, select
from sqlalchemy.orm import Session

from fedworth import proofs
from fedworth.errors import VerificationError
from fedworth_marketplace.audit.checking import Audit, Claim, Report
from fedworth_marketplace.audit.money_rows import MoneyRows
from fedworth_marketplace.audit.naming import with_names
from fedworth_marketplace.audit.offline import read_claim
from fedworth_marketplace.audit.party_rows import PartyRows
from fedworth_marketplace.audit.stored import Cursor, Stored
from fedworth_marketplace.audit.valuation_rows import ValuationRows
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
from fedworth_marketplace.errors import WrongEntryError
from fedworth_marketplace.ledger.entries import Entry, Event, Measured, Rotated
from fedworth_marketplace.ledger.log import as_bytes
from fedworth_marketplace.valuations.orders import FileKind, sha256


def verify_live(
    engine: Engine, key: str, since: Path | None = None, *, named: bool = True
) -> Report:
    """Audit the stored log, and hold every copy of its facts in the other tables to it.

    It reads one snapshot, so a server may go on writing. Raises as `Audit` does. If `named`, the
    message has each party's name beside its id.
    """
    verifier, earlier = proofs.VerifierKey.parse(key), read_claim(since) if since else None
    with transaction(engine) as session:
        try:
            with ExitStack() as cursors:
                return _verify(Stored(session, cursors), verifier, earlier)
        except VerificationError as error:
            if named:
                error.args = (with_names(session, str(error)),)
            raise


def _verify(stored: Stored, key: proofs.VerifierKey, earlier: Claim | None) -> Report:
    session = stored.session
    latest = select(SignedCheckpoint.note).order_by(SignedCheckpoint.size.desc()).limit(1)
    claim = Claim("The database's latest checkpoint", str(session.scalar(latest) or ""))
    audit = Audit(key, claim, earlier, partial(_read_evidence, session))
    ledger = _LedgerRows(stored, audit)
    others = PartyRows(stored), MoneyRows(stored, audit.balances), ValuationRows(stored)
    # Raised last, so that a changed entry is not blamed on a row that is right.
    row_fault: VerificationError | None = None
    contents = select(LogEntry.position, as_bytes(LogEntry.content)).order_by(LogEntry.position)
    for position, content in stored.stream(contents):
        index = audit.tree.size
        entry, subtrees = audit.add(content)
        if position != index:
            raise WrongEntryError(index, f"The database keeps it as entry {position}.")
        ledger.compare(entry, subtrees)
        stored.currency = audit.currency
        try:
            for rows in () if row_fault else others:
                rows.compare(entry)
        except VerificationError as error:
            row_fault = error
    report = audit.finish()
    ledger.finish(key, report)
    if row_fault:
        raise row_fault
    for rows in others:
        rows.finish()
    stored.check_references()
    return report


class _LedgerRows:
    """Reads postings, hashes, rotations and checkpoints once each, in step with the log."""

    def __init__(self, stored: Stored, audit: Audit) -> None:
        self._stored, self._audit = stored, audit
        self._postings = stored.cursor(Posting.entry, Posting.account_id, Posting.amount)
        self._rotations = stored.cursor(Rotation.entry)
        self._checkpoints = stored.cursor(SignedCheckpoint.size, SignedCheckpoint.note)
        self._levels: dict[int, Cursor] = {}

    def compare(self, entry: Entry, subtrees: dict[tuple[int, int], bytes]) -> None:
        index, event = entry.index, entry.event
        for (level, position), digest in subtrees.items():
            if self._hashes(level).take(position) != [(position, digest)]:
                raise WrongEntryError(
                    index, f"The database's hash at level {level} does not follow from it."
                )
        if {*self._postings.take(index)} != _postings_of(index, event):
            moved = event.transfer()
            between = f", from {moved.source} to {moved.target}" if moved else ""
            raise WrongEntryError(
                index, f"The database's postings are not the money that it moves{between}."
            )
        if self._rotations.take(index) != ([(index,)] if isinstance(event, Rotated) else []):
            raise WrongEntryError(index, "The database's list of key rotations disagrees with it.")
        # Not only the latest counts, since proofs are served under any of them.
        tree = self._audit.tree
        for size, note in self._checkpoints.take(tree.size):
            claim = Claim(f"The database's checkpoint of {size} entries", str(note))
            signed = claim.read(self._audit.keys)
            if (size, signed.size, signed.root) != (tree.size, size, tree.root()):
                raise VerificationError(f"{claim.name} is not of the entries that it holds now.")

    def finish(self, key: proofs.VerifierKey, report: Report) -> None:
        for cursor in (self._postings, self._rotations, self._checkpoints):
            cursor.finish()
        session = self._stored.session
        complete_subtrees = 2 * report.entries - report.entries.bit_count()
        if session.scalar(select(func.count()).select_from(LogHash)) != complete_subtrees:
            raise VerificationError("The database holds hashes that belong to no entry.")
        _compare_charter(session, key, report)
        self._compare_balances(report)

    def _hashes(self, level: int) -> Cursor:
        if level not in self._levels:
            hashes = select(LogHash.position, as_bytes(LogHash.digest)).filter_by(level=level)
            rows = self._stored.stream(hashes.order_by(LogHash.position))
            self._levels[level] = Cursor(LogHash.__tablename__, rows)
        return self._levels[level]

    def _compare_balances(self, report: Report) -> None:
        unseen, money = dict(report.balances), report.currency.format
        for account, stored in self._stored.stream(select(Account.id, Account.balance)):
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


def _read_evidence(session: Session, measured: Measured) -> bytes:
    content = session.scalar(
        select(as_bytes(ValuationFile.content)).where(
            ValuationFile.valuation_id == measured.valuation,
            ValuationFile.kind == FileKind.EVIDENCE,
        )
    )
    if content is None or sha256(content) != measured.sha256:
        raise VerificationError(
            f"For {measured.valuation}, the database does not hold evidence with the logged hash."
        )
    return content


def _postings_of(index: int, event: Event) -> set[tuple[int, str, int]]:
    moved = event.transfer()
    if moved is None or not moved.amount:
        return set()
    return {(index, moved.source, -moved.amount), (index, moved.target, moved.amount)}


def _compare_charter(session: Session, key: proofs.VerifierKey, report: Report) -> None:
    stored = [
        (charter.origin, charter.first_key, charter.currency, charter.decimals, charter.log_size)
        for charter in session.scalars(select(Charter))
    ]
    currency = report.currency
    if stored != [(report.origin, str(key), currency.code, currency.decimals, report.entries)]:
        raise VerificationError("The database's charter misstates the log's key, currency or size.")
