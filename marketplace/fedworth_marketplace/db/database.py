"""Connections that behave alike on SQLite and on PostgreSQL."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from sqlite3 import Connection as SqliteConnection

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DataError, InternalError, OperationalError
from sqlalchemy.orm import Session

from fedworth.errors import InputError

_LOCK_WAIT_MILLISECONDS = 60_000
_IDLE_WRITER_MILLISECONDS = 45_000
"""Less than the wait, so that those who wait behind a hung writer get through."""
_ENDED_AS_IDLE = "25P03"
_WRITE_LOCK = int.from_bytes(b"fedworth")
_DRIVERS = {
    "sqlite": "sqlite",
    **dict.fromkeys(("postgres", "postgresql", "postgresql+psycopg"), "postgresql+psycopg"),
}


def connect(url: str | URL) -> Engine:
    """Writers take turns, and a reader sees one snapshot, on either kind of database."""
    try:
        url = make_url(url)
        url = url.set(drivername=_DRIVERS[url.drivername])
    except (ArgumentError, KeyError, ValueError):
        # The URL is not repeated, as it may hold a password.
        raise InputError(
            "A database's URL reads postgresql://USER:PASSWORD@HOST:PORT/NAME or sqlite:///FILE."
        ) from None
    # Parameters hold validation sets and names, which must stay out of error messages.
    if url.drivername == "sqlite":
        engine = create_engine(url, hide_parameters=True)
        event.listen(engine, "connect", _configure_sqlite)
        event.listen(engine, "begin", _begin_on_sqlite)
    else:
        # A connection in the pool may have died with a restart of the server.
        engine = create_engine(url, hide_parameters=True, pool_pre_ping=True)
        event.listen(engine, "begin", _begin_on_postgresql)
    return engine


@contextmanager
def transaction(engine: Engine, *, writes: bool = False) -> Iterator[Session]:
    """Commits at the end of the block, or rolls back at an exception."""
    bind = engine.execution_options(writes=writes)
    try:
        with Session(bind, expire_on_commit=False) as session, session.begin():
            yield session
    except DataError as error:
        if "NUL" not in str(error.orig):
            raise
        raise InputError("Text cannot hold the character NUL. Remove it.") from error
    except InternalError as error:
        if getattr(error.orig, "sqlstate", None) != _ENDED_AS_IDLE:
            raise
        # Like any lost connection, this is no fault of what was being written.
        raise OperationalError(error.statement, None, error.orig or error) from error


def flush_journal(engine: Engine) -> None:
    """Empty SQLite's write-ahead log, which holds old pages. While it is being read, do nothing."""
    if engine.dialect.name != "sqlite":
        return
    with closing(engine.raw_connection()) as connection:
        cursor = connection.cursor()
        # Writers would wait for as long as this does.
        cursor.execute("PRAGMA busy_timeout = 200")
        try:
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {_LOCK_WAIT_MILLISECONDS}")


def _configure_sqlite(connection: SqliteConnection, _: object) -> None:
    # The driver would begin only at the first write, after the reads that decided it.
    connection.isolation_level = None
    connection.execute(f"PRAGMA busy_timeout = {_LOCK_WAIT_MILLISECONDS}")
    connection.execute("PRAGMA journal_mode = WAL")
    # A commit lost in a power cut would fork a log whose checkpoint someone has already seen.
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA foreign_keys = ON")
    # A deleted validation set would otherwise stay in the file's free pages.
    connection.execute("PRAGMA secure_delete = ON")


def _begin_on_sqlite(connection: Connection) -> None:
    # SQLite has no row locks, so a writer takes the one write lock before it reads.
    writes = connection.get_execution_options().get("writes")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")


def _begin_on_postgresql(connection: Connection) -> None:
    # For each transaction, since a pooler such as PgBouncer keeps no session's settings.
    wait = f"SET LOCAL lock_timeout = {_LOCK_WAIT_MILLISECONDS}"
    if not connection.get_execution_options().get("writes"):
        connection.exec_driver_sql(f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; {wait}")
        return
    connection.exec_driver_sql(
        # Each statement must see what the writer before it committed while this one waited.
        f"SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {wait};"
        f"SET LOCAL idle_in_transaction_session_timeout = {_IDLE_WRITER_MILLISECONDS};"
        # A commit lost in a crash would fork a log whose checkpoint someone has already seen.
        # Every other level is durable, and says how long to wait for replicas.
        "SELECT set_config('synchronous_commit', 'on', true)"
        " WHERE current_setting('synchronous_commit') = 'off'"
    )
    # Unlike a row's lock, this also parts two servers that migrate or found one database.
    connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_WRITE_LOCK})")
