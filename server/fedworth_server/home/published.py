"""The furthest checkpoint that a marketplace is known to have published.

A server that signed on from an older database would give two histories the same signature. So the
mark is kept in two places, neither of them in a backup: the home, which outlasts a restore of the
database alone, and the user's state folder, which outlasts a restore of the whole home. Where both
are lost, the first participant that hands in a later checkpoint stops the server.
"""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from sqlalchemy.orm import Session

from fedworth.errors import InputError, VerificationError
from fedworth.files import move_file, write_file
from fedworth.machine import state_folder
from fedworth.proofs import Checkpoint
from fedworth.proofs.notes import read_checkpoint
from fedworth_marketplace.errors import BehindError
from fedworth_marketplace.ledger import log as ledger

log = logging.getLogger(__name__)

FOLDER = "published"
_SIGNED, _HANDED_IN = "signed.checkpoint", "handed-in.checkpoint"


class Marks:
    """Any number of threads and processes may share them."""

    def __init__(self, home: Path, first_key: str) -> None:
        name = hashlib.sha256(first_key.encode()).hexdigest()[:32]
        self._folders = home / FOLDER, state_folder() / FOLDER / name

    def begin(self, session: Session) -> None:
        """Before a process signs. Raises BehindError, or InputError for want of a folder."""
        self.check(session)
        for folder in self._folders:
            try:
                _raise(folder / _SIGNED, ledger.latest_checkpoint(session).note)
            except OSError as error:
                raise InputError(
                    f"Cannot keep the latest checkpoint in {folder}: {error.strerror}. Set "
                    "FEDWORTH_STATE to a lasting folder outside the home that you can write."
                ) from error

    def check(self, session: Session) -> None:
        # A reader's snapshot begins at its first query, and so is no older than these marks.
        for path, mark in self._marks().items():
            if not ledger.holds(session, mark):
                raise BehindError(
                    f"The log was published with {mark.size:,} entries, as {path} shows, but the "
                    f"database, with {ledger.latest_checkpoint(session).size:,}, does not hold "
                    "that checkpoint. Signing would fork the log. Restore a newer backup or, if "
                    "those entries are lost for good, run: fedworth audit rotate --accept-loss"
                )

    def advance(self, note: str) -> None:
        for folder in self._folders:
            try:
                _raise(folder / _SIGNED, note)
            except (OSError, BehindError):
                # The transaction is committed, so its caller must not be told that it failed.
                log.exception("The latest checkpoint cannot be kept in %s.", folder)

    def keep(self, session: Session, note: str) -> None:
        checkpoint = read_checkpoint(note)
        log.critical(
            "A checkpoint of %d entries was handed in that the database lacks. Nothing is signed "
            "until it is restored.",
            checkpoint.size,
        )
        for folder in self._folders:
            with _locked(folder):
                kept = _read(folder / _HANDED_IN)
                if kept is None or kept.size < checkpoint.size or ledger.holds(session, kept):
                    write_file(folder / _HANDED_IN, note.encode())

    def lost(self, session: Session) -> list[Path]:
        """The marks that the database does not hold."""
        return [path for path, mark in self._marks().items() if not ledger.holds(session, mark)]

    def set_aside(self, lost: Sequence[Path]) -> None:
        """They stay as evidence, but stop the server no more."""
        for path in lost:
            digest = hashlib.sha256(path.read_bytes()).hexdigest()[:16]
            move_file(path, path.with_name(f"lost-{digest}.checkpoint"))

    def _marks(self) -> dict[Path, Checkpoint]:
        paths = (folder / name for folder in self._folders for name in (_SIGNED, _HANDED_IN))
        return {path: mark for path in paths if (mark := _read(path))}


def _raise(path: Path, note: str) -> None:
    # Two commits may come here in either order, and the mark must never go down.
    with _locked(path.parent):
        kept = _read(path)
        if kept is None or kept.size < read_checkpoint(note).size:
            write_file(path, note.encode())


def _read(path: Path) -> Checkpoint | None:
    try:
        return read_checkpoint(path.read_bytes().decode())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (UnicodeError, VerificationError):
        raise BehindError(
            f"{path} is damaged, so the database may be behind the published log. If you know "
            "that it is not, remove that file."
        ) from None


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        yield
