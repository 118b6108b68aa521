"""Where a home's database is: a file in its folder, or at a URL. No message shows a password."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Engine, inspect, make_url, select
from sqlalchemy.exc import ArgumentError, DBAPIError

from fedworth.errors import InputError
from fedworth_marketplace.db import database
from fedworth_marketplace.db.records import Charter, Record

FILE = "marketplace.db"


class Storage:
    def __init__(self, folder: Path, url: str | None) -> None:
        self.folder = folder
        self._url = (
            _parse(url) if url else URL.create("sqlite", database=str(folder.resolve() / FILE))
        )
        is_file = self._url.get_backend_name() == "sqlite"
        self._file = Path(self._url.database or "") if is_file else None

    def __str__(self) -> str:
        # A query may hold a password too.
        return str(self._file or self._url.set(query={}).render_as_string(hide_password=True))

    def connect(self, *, create: bool) -> Engine:
        if self._file and not self._file.exists():
            if not create:
                raise InputError(
                    f"{self} is missing. Restore it from a backup or, if {self.folder} was "
                    "started with another database, give --database or set FEDWORTH_DATABASE."
                )
            self._file.touch(mode=0o600)
        return database.connect(self._url)

    def refuse_two(self) -> None:
        """A backup's keys fit the server's database too, which must not be audited in its place."""
        own = self.folder / FILE
        if own.exists() and not (self._file and self._file.resolve() == own.resolve()):
            raise InputError(
                f"{self.folder} has a database of its own, but --database or FEDWORTH_DATABASE "
                f"names {self}. To check the folder's, as for a backup, add --database= with no "
                f"value. Otherwise move {own} away."
            )

    def first_key(self, engine: Engine) -> str | None:
        """None if the database holds no marketplace yet. Works at any revision."""
        with engine.connect() as connection:
            tables = set(inspect(connection).get_table_names())
            if Charter.__tablename__ in tables:
                return connection.scalar(select(Charter.first_key))
        if tables - {*Record.metadata.tables, "alembic_version"}:
            raise InputError(f"{self} holds another program's tables. Give fedworth its own.")
        return None

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            where = error.filename or self.folder
            raise InputError(f"Cannot use {where}: {error.strerror}.") from error
        except DBAPIError as error:
            cause = " ".join(str(error.orig).split()).rstrip(".")
            raise InputError(f"Cannot use {self}: {cause}.") from None


def _parse(text: str) -> URL:
    try:
        url = make_url(text.strip())
    except (ArgumentError, ValueError):
        url = None
    if url and url.get_backend_name() == "sqlite":
        if url.database not in (None, "", ":memory:"):
            return url
    # After a second @, part of the password would be taken for the host, and shown as one.
    elif url and url.database and text.count("@") <= 1 + (url.username or "").count("@"):
        return url
    raise InputError(
        "A database's URL reads postgresql://USER:PASSWORD@HOST:PORT/NAME or sqlite:///FILE. "
        "Write an @ in the password as %40."
    )
