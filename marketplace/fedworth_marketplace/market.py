"""A marketplace, and the transactions in which it is read and changed."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from sqlalchemy import Engine, select
from sqlalchemy.orm import Session

from fedworth.errors import FedworthError, InputError
from fedworth.proofs import Signer, VerifierKey, root_hash, sign_handover
from fedworth_marketplace.db.database import transaction
from fedworth_marketplace.db.faults import Fault, fault_of
from fedworth_marketplace.db.records import Charter, Rotation
from fedworth_marketplace.errors import ConflictError
from fedworth_marketplace.ledger import log
from fedworth_marketplace.ledger.entries import Event, Founded, Rotated
from fedworth_marketplace.ledger.follower import Follower
from fedworth_marketplace.ledger.replay import Replay
from fedworth_marketplace.money import accounts
from fedworth_marketplace.money.currency import Currency
from fedworth_marketplace.parties import principals


@dataclass(frozen=True)
class Books:
    """A transaction that may write. All of it is committed under one checkpoint, or none of it."""

    session: Session
    charter: Charter

    @property
    def currency(self) -> Currency:
        return Currency(self.charter.currency, self.charter.decimals)

    def record(self, event: Event) -> int:
        """Log an event and move its money. Returns the entry's index."""
        index = self.charter.log_size
        log.append(self.session, index, event)
        self.charter.log_size += 1
        transfer = event.transfer()
        if transfer and transfer.amount:
            accounts.post(self.session, transfer, index, self.currency)
        return index


class Published(Protocol):
    """What is known to have been published, kept where a restore of the database doesn't reach."""

    def check(self, session: Session) -> None:
        """Raise BehindError unless the database holds all of it."""

    def advance(self, note: str) -> None:
        """This checkpoint has been committed."""

    def keep(self, session: Session, note: str) -> None:
        """Someone has shown this checkpoint, which the database lacks."""


@dataclass
class Marketplace:
    """Safe to share between threads.

    `signer` signed last. Once another process has rotated the key, `load_signer` is asked for the
    private half of the new one.
    """

    engine: Engine
    signer: Signer
    currency: Currency
    load_signer: Callable[[VerifierKey], Signer] | None = None
    published: Published | None = None
    last_full: float = field(default=-math.inf, init=False)
    """When a write last failed for want of space, by `time.monotonic`."""
    _follower: Follower = field(default_factory=Follower, init=False, repr=False)

    @property
    def verifier_key(self) -> str:
        """The first key, from which everything in the log can be verified."""
        with self.read() as session:
            return log.first_key(session)

    def check_published(self) -> None:
        """Raise BehindError if the database has lost entries that were published."""
        if self.published:
            with self.read() as session:
                self.published.check(session)

    def hand_in(self, note: str, handovers: Sequence[str]) -> bool:
        """Whether the database holds a checkpoint that someone kept. If not, it is behind."""
        with self.read() as session:
            holds = log.holds(session, log.open_own(session, note, handovers))
            if not holds and self.published:
                self.published.keep(session, note)
        return holds

    def read(self) -> AbstractContextManager[Session]:
        return transaction(self.engine)

    @contextmanager
    def write(self) -> Iterator[Books]:
        """Raises DamagedError, and writes nothing, if a new entry would fail an audit."""
        note = None
        with self._locked() as books:
            size_before = books.charter.log_size
            yield books
            if books.charter.log_size > size_before:
                signer = self._present_signer(books)
                note = self._sign(books, size_before, signer.verifier_key, signer)
        if note and self.published:
            self.published.advance(note)

    @contextmanager
    def checked(self) -> Iterator[tuple[Session, Replay]]:
        """A reader that is also given what the signed log says now. Writers wait for it."""
        with self._locked() as books, self.signed(books) as signed:
            yield books.session, signed

    def signed(self, books: Books) -> AbstractContextManager[Replay]:
        """What the signed log says, for a writer that has not yet recorded anything."""
        key = self._present_signer(books).verifier_key
        return self._follower.signed(books.session, books.charter.log_size, key)

    def rotate(self, make_successor: Callable[[Signer], Signer]) -> VerifierKey:
        """Hand signing over to a new key, which `make_successor` has stored when it returns."""
        with self._locked() as books:
            retiring = self._present_signer(books)
            successor = make_successor(retiring)
            key, index = successor.verifier_key, books.charter.log_size
            books.record(Rotated(key=str(key), handover=sign_handover(index, key, retiring)))
            books.session.add(Rotation(entry=index))
            note = self._sign(books, index, retiring.verifier_key, successor)
        if self.published:
            self.published.advance(note)
        self.signer = successor
        return key

    @contextmanager
    def _locked(self) -> Iterator[Books]:
        self._follower.start(self.engine)
        try:
            with transaction(self.engine, writes=True) as session:
                # Without this lock, two writers could spend one balance, claim one job, give two
                # entries the same place in the log, or sign with a key that was just retired.
                yield Books(session, session.scalars(select(Charter).with_for_update()).one())
        except Exception as error:
            if fault_of(error) is Fault.FULL:
                self.last_full = time.monotonic()
            raise

    def _sign(self, books: Books, size_before: int, key: VerifierKey, signer: Signer) -> str:
        """`key` signed the checkpoint before."""
        size = books.charter.log_size
        root = self._follower.next_root(books.session, size_before, size, key)
        return log.sign(books.session, size, root, signer)

    def _present_signer(self, books: Books) -> Signer:
        if self.published:
            self.published.check(books.session)
        key, signer = log.present_key(books.session, books.charter), self.signer
        if str(signer.verifier_key) == key:
            return signer
        cause = "Restart the server."
        if self.load_signer:
            try:
                signer = self.signer = self.load_signer(VerifierKey.parse(key))
                return signer
            except InputError as error:
                cause = str(error)
        # Not an InputError, which the API would blame on the caller and show to it.
        raise FedworthError(f"The signing key was rotated, and the new one is not at hand. {cause}")


def found(engine: Engine, signer: Signer, currency: Currency, operator_key: str) -> Marketplace:
    """Start a marketplace in an empty, migrated database: its first entry and its operator."""
    key = str(signer.verifier_key)
    with transaction(engine, writes=True) as session:
        if session.scalars(select(Charter)).first():
            raise ConflictError("This database already holds a marketplace.")
        charter = Charter(
            origin=signer.name,
            first_key=key,
            currency=currency.code,
            decimals=currency.decimals,
            log_size=0,
        )
        session.add(charter)
        Books(session, charter).record(
            Founded(key=key, currency=currency.code, decimals=currency.decimals)
        )
        log.sign(session, 1, root_hash(1, log.hashes(session)), signer)
        operator = principals.create(session, principals.Role.OPERATOR, "operator")
        principals.grant_key(session, operator, operator_key)
    return Marketplace(engine, signer, currency)
