"""Backups. One is itself a home, with an SQLite database, whichever kind the server uses."""

import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from alembic.runtime.migration import MigrationContext
from sqlalchemy import Connection, Engine

import fedworth_migrations
from fedworth.errors import InputError
from fedworth.files import move_file, write_file
from fedworth_marketplace.audit.offline import read_claim
from fedworth_marketplace.db.copying import copy_tables
from fedworth_marketplace.db.database import transaction
from fedworth_marketplace.ledger import log
from fedworth_server.home import keys
from fedworth_server.home.folder import OPERATOR_KEY, VERIFIER_KEY, read_home, verifier_key
from fedworth_server.home.keys import lost
from fedworth_server.home.published import Marks
from fedworth_server.home.storage import FILE, Storage

_PUBLIC = (VERIFIER_KEY, keys.AUTHORITY, keys.SERVER)
_REQUIRED = (VERIFIER_KEY, keys.SIGNING_KEY, keys.AUTHORITY, keys.AUTHORITY_KEY)


def back_up(folder: Path, out: Path, database: str | None = None) -> int:
    """Copy one moment of a home to a new folder, also while serving. Returns the log's size."""
    with (
        read_home(folder, database) as engine,
        _new_folder(out) as draft,
        engine.connect() as source,
    ):
        # Under the write lock, no rotation comes between the keys and the snapshot.
        with transaction(engine, writes=True):
            revision = _revision(source)
            _copy_keys(folder, draft)
        with _new_database(Storage(draft, None)) as copy:
            with copy.execution_options(writes=True).begin() as target:
                if revision != _revision(target):
                    raise InputError(
                        f"Another version of fedworth last served {folder}. Back it up with that."
                    )
                copy_tables(source, target)
            with transaction(copy) as session:
                return log.latest_checkpoint(session).size


def restore(
    backup: Path, folder: Path, database: str | None = None, since: Sequence[Path] = ()
) -> int:
    """Make a new home, and fill an empty database, from a backup. Returns the log's size.

    `since` are checkpoints that others kept. If the backup lacks one of them, or one that this
    machine has signed, the home is made all the same and BehindError is raised.
    """
    notes = [read_claim(path).note for path in since]
    verifier_key(backup)
    with Storage(backup, None).explained(), _new_folder(folder) as draft:
        _copy_keys(backup, draft)
        _fill(backup, draft, database, notes)
    with read_home(folder, database) as engine, transaction(engine) as session:
        Marks(folder, verifier_key(folder)).begin(session)
        return log.latest_checkpoint(session).size


@contextmanager
def read_upgraded(folder: Path, database: str | None = None) -> Iterator[Engine]:
    """As `read_home`, with every present table. An older database is upgraded in a copy."""
    with read_home(folder, database) as engine:
        if fedworth_migrations.is_current(engine):
            yield engine
            return
        if engine.dialect.name != "sqlite":
            raise InputError(
                f"Another version of fedworth last served {folder}. Use that version or, if it "
                "is the older one, start this server first, which upgrades the database."
            )
        with tempfile.TemporaryDirectory() as draft:
            _copy_sqlite(Path(str(engine.url.database)), Path(draft) / FILE)
            copy = Storage(Path(draft), None).connect(create=False)
            try:
                fedworth_migrations.upgrade(copy)
                yield copy
            finally:
                copy.dispose()


def _fill(backup: Path, draft: Path, database: str | None, notes: Sequence[str]) -> None:
    # An older backup is upgraded, which must not change the only copy.
    with read_home(backup):
        _copy_sqlite(backup / FILE, draft / FILE)
    with read_home(draft) as engine:
        fedworth_migrations.upgrade(engine)
        with transaction(engine) as session:
            for note in notes:
                if not log.holds(session, log.open_own(session, note, shown=())):
                    Marks(draft, verifier_key(draft)).keep(session, note)
        if database is None:
            return
        with (
            _new_database(Storage(draft, database)) as restored,
            restored.execution_options(writes=True).begin() as target,
            engine.connect() as source,
        ):
            copy_tables(source, target)
    (draft / FILE).unlink()


def _copy_sqlite(source: Path, target: Path) -> None:
    write_file(target, b"")
    with closing(sqlite3.connect(source)) as original, closing(sqlite3.connect(target)) as copy:
        original.backup(copy)


def _copy_keys(source: Path, target: Path) -> None:
    for name in (*_PUBLIC, *keys.PRIVATE_KEYS, OPERATOR_KEY):
        if (source / name).exists():
            write_file(target / name, (source / name).read_bytes(), public=name in _PUBLIC)
        elif name in _REQUIRED:
            raise lost(source / name)


def _revision(connection: Connection) -> str | None:
    return MigrationContext.configure(connection).get_current_revision()


@contextmanager
def _new_database(storage: Storage) -> Iterator[Engine]:
    with storage.explained():
        engine = storage.connect(create=True)
        try:
            if storage.first_key(engine):
                raise InputError(f"{storage} already holds a marketplace. Give an empty database.")
            fedworth_migrations.upgrade(engine)
            yield engine
        finally:
            engine.dispose()


@contextmanager
def _new_folder(folder: Path) -> Iterator[Path]:
    """A draft inside the folder, which may be a volume. `verifier.key` is moved out of it last,
    so a folder that was cut short is no home."""
    if folder.exists() and {each.name for each in folder.iterdir()} - {"lost+found"}:
        raise InputError(f"{folder} is not empty. Give a new folder, so that nothing is lost.")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="unfinished-", dir=folder) as draft:
        yield Path(draft)
        for path in sorted(Path(draft).iterdir(), key=lambda each: each.name == VERIFIER_KEY):
            move_file(path, folder / path.name)
