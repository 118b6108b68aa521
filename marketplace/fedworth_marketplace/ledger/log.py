"""The stored log: entries, the hashes of complete subtrees, signed checkpoints, and its keys."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, LargeBinary, bindparam, cast, insert, select
from sqlalchemy.orm import QueryableAttribute, Session

from fedworth import proofs
from fedworth.errors import InputError, VerificationError
from fedworth.proofs.merkle import ReadHash
from fedworth.proofs.notes import read_checkpoint
from fedworth.valuation import MAX_AMOUNT
from fedworth_marketplace.db.records import Charter, LogEntry, LogHash, Rotation, SignedCheckpoint
from fedworth_marketplace.errors import DamagedError, NotFoundError
from fedworth_marketplace.ledger.entries import Entry, Event, Rotated, read_entry, write_entry

EventT = TypeVar("EventT", bound=Event)

# Built once and run outside the ORM, which would take most of an append's and a proof's time.
_HASH = select(LogHash.digest).where(
    LogHash.level == bindparam("level"), LogHash.position == bindparam("position")
)
_ADD_ENTRY, _ADD_HASHES = insert(LogEntry), insert(LogHash)
_LATEST_ROTATION = select(Rotation.entry).order_by(Rotation.entry.desc()).limit(1)
_STORED = select(
    LogEntry.position, cast(LogEntry.content, LargeBinary), cast(LogHash.digest, LargeBinary)
).outerjoin(LogHash, (LogHash.level == 0) & (LogHash.position == LogEntry.position))
_AMONG = _STORED.where(LogEntry.position.in_(bindparam("indices", expanding=True)))
_AT_ONCE = 500


def append(session: Session, index: int, event: Event) -> None:
    read = hashes(session)
    content = write_entry(event, index, previous=read(0, index - 1) if index else None)
    complete = proofs.hashes_to_store(index, proofs.leaf_hash(content), read)
    session.flush()
    connection = session.connection()
    connection.execute(_ADD_ENTRY, {"position": index, "content": content})
    connection.execute(
        _ADD_HASHES,
        [{"level": at[0], "position": at[1], "digest": digest} for at, digest in complete.items()],
    )


def sign(session: Session, size: int, root: bytes, signer: proofs.Signer) -> str:
    note = proofs.sign_checkpoint(size, root, signer)
    session.add(SignedCheckpoint(size=size, note=note))
    return note


def holds(session: Session, checkpoint: proofs.Checkpoint) -> bool:
    """Whether this database has signed that very checkpoint."""
    own = session.get(SignedCheckpoint, min(checkpoint.size, MAX_AMOUNT))
    return own is not None and read_checkpoint(own.note) == checkpoint


def open_own(session: Session, note: str, shown: Sequence[str]) -> proofs.Checkpoint:
    """A checkpoint that comes from outside, with the handovers that came with it.

    Raises InputError unless the database holds it, or the present key or a successor
    signed it. A retired key may have been stolen, so its word counts for nothing.
    """
    own = handovers(session, MAX_AMOUNT)
    keys = proofs.KeyChain(proofs.VerifierKey.parse(first_key(session))).extended(own)
    wrong = "That checkpoint is not this log's as it now is."
    try:
        checkpoint = keys.extended(shown[len(own) :]).open(note)
    except (VerificationError, UnicodeError) as error:
        raise InputError(f"{wrong} {error}") from error
    if keys.key_for(checkpoint.size) != keys.present and not holds(session, checkpoint):
        raise InputError(f"{wrong} It is signed by a key that was retired.")
    return checkpoint


def latest_checkpoint(session: Session) -> SignedCheckpoint:
    return session.scalars(
        select(SignedCheckpoint).order_by(SignedCheckpoint.size.desc()).limit(1)
    ).one()


def checkpoint_at(session: Session, size: int | None) -> SignedCheckpoint:
    """The checkpoint of that many entries, or the latest."""
    checkpoint = latest_checkpoint(session) if size is None else session.get(SignedCheckpoint, size)
    if checkpoint is None:
        raise NotFoundError(f"No checkpoint has the size {size}. Give the size of one.")
    return checkpoint


def first_key(session: Session) -> str:
    return session.scalars(select(Charter.first_key)).one()


def present_key(session: Session, charter: Charter) -> str:
    """The verifier key of the one signer that may sign the next checkpoint."""
    entry = session.scalar(_LATEST_ROTATION)
    return charter.first_key if entry is None else event_at(session, entry, Rotated).key


def handovers(session: Session, size: int) -> list[str]:
    """The notes that lead from the first key to the one that signs a checkpoint of this size."""
    rotations = select(Rotation.entry).where(Rotation.entry < size).order_by(Rotation.entry)
    return [event_at(session, at, Rotated).handover for at in session.scalars(rotations).all()]


def prove(index: int, checkpoint: SignedCheckpoint, read: ReadHash) -> str:
    """A tlog-proof that the checkpoint covers the entry."""
    path = proofs.inclusion_proof(index, checkpoint.size, read)
    return proofs.write_proof(index, path, checkpoint.note)


def contents(session: Session, indices: Iterable[int]) -> list[tuple[int, bytes]]:
    return [(index, content) for index, _, content in _contents(session, indices)]


def as_bytes(
    column: QueryableAttribute[bytes] | QueryableAttribute[bytes | None],
) -> ColumnElement[bytes]:
    """An edit by hand can leave text in a binary column of SQLite, which an audit must read."""
    return cast(column, LargeBinary)


def entry_at(session: Session, index: int) -> bytes:
    """Raises DamagedError unless it has its stored hash, as do the functions below."""
    return next(_contents(session, [index]))[2]


def read_all(session: Session, indices: Iterable[int]) -> dict[int, Entry]:
    return {index: _opened(index, content) for index, _, content in _contents(session, indices)}


def stream(session: Session, start: int, end: int) -> Iterator[tuple[int, bytes, Entry]]:
    """Each entry from `start` to before `end`, after its index and its leaf hash."""
    for index, leaf, content in _contents(session, range(start, end)):
        yield index, leaf, _opened(index, content)


def event_at(session: Session, index: int, kind: type[EventT]) -> EventT:
    event = read_all(session, [index])[index].event
    if not isinstance(event, kind):
        raise DamagedError(f"A table points to entry {index}, which is of another kind.", index)
    return event


def _contents(session: Session, indices: Iterable[int]) -> Iterator[tuple[int, bytes, bytes]]:
    waiting = iter(indices)
    while some := list(islice(waiting, _AT_ONCE)):
        rows = session.connection().execute(_AMONG, {"indices": some})
        found: dict[int, Any] = {index: stored for index, *stored in rows}
        for index in some:
            if index not in found:
                raise DamagedError(f"It lacks entry {index}.")
            content, leaf = found[index]
            if proofs.leaf_hash(content) != leaf:
                raise DamagedError(f"Entry {index} does not have its hash.", index)
            yield index, leaf, content


def _opened(index: int, content: bytes) -> Entry:
    try:
        return read_entry(content)
    except VerificationError as error:
        raise DamagedError(f"Entry {index} cannot be read. {error}", index) from error


def hashes(session: Session) -> ReadHash:
    """Reads each hash once, since the proofs under one checkpoint share most of theirs."""
    connection = session.connection()

    @cache
    def read(level: int, position: int) -> bytes:
        digest = connection.scalar(_HASH, {"level": level, "position": position})
        if not isinstance(digest, bytes):
            raise DamagedError(f"It lacks hash {position} of level {level}.")
        return digest

    return read
