"""What the signed log says, kept in memory, so that nothing is signed or paid on a table's word.

A signed entry can never be taken out again. So before a checkpoint is signed, its new entries are
tried against the audit's own rules, on a state that was read from the log alone.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy

from sqlalchemy import Engine
from sqlalchemy.orm import Session

from fedworth import proofs
from fedworth.errors import FedworthError, VerificationError
from fedworth_marketplace.db.database import transaction
from fedworth_marketplace.db.records import ValuationRecord
from fedworth_marketplace.errors import DamagedError
from fedworth_marketplace.ledger import entries, log
from fedworth_marketplace.ledger.replay import Replay

logger = logging.getLogger(__name__)


class Follower:
    """Reads each entry once, after its commit, so a transaction that fails leaves no trace here.

    Callers hold the write lock, except that of `start`. Evidence is not recomputed: that takes
    seconds, so a settlement does it before it takes the lock.
    """

    def __init__(self) -> None:
        self._lock, self._started = threading.RLock(), False
        self._forget()

    def start(self, engine: Engine) -> None:
        """Read the log so far, which may take long, before the write lock is first taken."""
        if self._started:
            return
        with self._lock:
            if not self._started:
                # Whatever is damaged stops the next signature, and no other write.
                with transaction(engine) as session, suppress(DamagedError):
                    self._read(session, log.latest_checkpoint(session).size)
                self._started = True

    @contextmanager
    def signed(self, session: Session, size: int, key: proofs.VerifierKey) -> Iterator[Replay]:
        """The state after the log's `size` entries. Raises DamagedError unless `key` signed
        exactly those in the latest checkpoint."""
        try:
            checkpoint = proofs.open_checkpoint(log.latest_checkpoint(session).note, key)
        except (VerificationError, TypeError) as error:
            raise DamagedError(f"Its latest checkpoint does not hold. {error}") from error
        if checkpoint.size != size:
            raise DamagedError(f"It counts {size} entries, but {checkpoint.size} were signed.")
        with self._lock:
            # The second try is from the start, since a backup may have been put in its place.
            for _ in range(2):
                self._read(session, size)
                if self._replay and (self._tree.size, self._tree.root()) == (size, checkpoint.root):
                    yield self._replay
                    return
                self._forget()
        raise DamagedError("Its entries are not those that were signed.")

    def next_root(self, session: Session, size: int, end: int, key: proofs.VerifierKey) -> bytes:
        """The root to sign, once the entries from `size` to `end` are known to pass an audit.

        Raises DamagedError if they would not.
        """
        with self.signed(session, size, key) as replay, replay.trial() as trial:
            tree, previous = deepcopy(self._tree), self._previous
            for index, leaf, entry in log.stream(session, size, end):
                if entry.previous != previous.hex():
                    raise DamagedError(f"It has another hash for entry {index - 1}.", index - 1)
                try:
                    trial.apply(index, leaf, entry.event)
                    _check_seed(session, trial, entry.event)
                except FedworthError as error:
                    raise DamagedError(
                        f"Its tables lead to an entry `{entry.event.kind}` that the log's earlier "
                        f"ones rule out, so nothing was signed. {error}"
                    ) from error
                tree.append(previous := leaf)
        if tree.root() != proofs.root_hash(end, log.hashes(session)):
            raise DamagedError("Its hashes do not follow from its entries.")
        return tree.root()

    def _forget(self) -> None:
        self._tree, self._previous = proofs.Frontier(), b""
        self._replay: Replay | None = None

    def _read(self, session: Session, size: int) -> None:
        for index, leaf, entry in log.stream(session, self._tree.size, size):
            try:
                self._apply(index, leaf, entry.event)
            except BaseException:
                self._forget()
                raise
            self._tree.append(leaf)
            self._previous = leaf

    def _apply(self, index: int, leaf: bytes, event: entries.Event) -> None:
        if self._replay is None:
            if not isinstance(event, entries.Founded):
                raise DamagedError("Its first entry founds no log.", index)
            self._replay = Replay(proofs.VerifierKey.parse(event.key), read_evidence=None)
        try:
            self._replay.apply(index, leaf, event)
        except FedworthError as error:
            # The first release signed without this check. Its mistake must not end the trade.
            logger.error("Entry %d fails the audit. %s", index, error)
            self._replay.force(event)


def _check_seed(session: Session, replay: Replay, event: entries.Event) -> None:
    """A settlement has held its evidence to the seed in this table."""
    if isinstance(event, entries.Measured):
        stored = session.get_one(ValuationRecord, event.valuation).seed
        if stored != replay.open[event.valuation].seed:
            raise VerificationError(f"The seed of {event.valuation} is not its roster's.")
