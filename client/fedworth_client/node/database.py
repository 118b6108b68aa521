"""A node's rows from a query on its owner's database.

The password is only ever in the environment and in the connection. No message shows a URL before it
is known to hold none, nor a driver's words that hold it.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote, quote_plus, unquote_plus

import numpy as np

from fedworth.errors import InputError
from fedworth.tables import Table
from fedworth.tables.cells.spelling import clean
from fedworth.tables.dialect import Dialect
from fedworth.tables.fixing import held_to
from fedworth.tables.images import Size
from fedworth.tables.limits import check_extent
from fedworth.tables.reading import read_as
from fedworth.tables.table import Cells, Written, cells_from

if TYPE_CHECKING:
    from sqlalchemy import URL

PASSWORD = "FEDWORTH_DATA_PASSWORD"

_SECRET = re.compile(r"(passw|pwd|secret|token)[\w.-]*\s*=|://[^/@]+[/:][^/@?]*@", re.IGNORECASE)
"""Also as ODBC, JDBC and Oracle write one, which SQLAlchemy takes for part of a name."""
_READS = re.compile(r"(?:[\s(]|--.*|/\*[\s\S]*?\*/)*+(?:select|with|table|values)\b", re.IGNORECASE)
_READ_ONLY = dict.fromkeys(
    ("postgresql", "mysql", "mariadb", "oracle"), "SET TRANSACTION READ ONLY"
)
"""SQLite's file is opened so. Whatever the database, the transaction is rolled back."""
_ROWS_AT_ONCE = 10_000
_NESTED = "it holds lists or objects. Select single values from them."


@dataclass(frozen=True)
class Database:
    url: str
    """With no password."""
    query: str

    def __str__(self) -> str:
        return self.url

    def resolve(self) -> Self:
        """Like a path's. Its URL is absolute already."""
        return self

    def read(self) -> Table:
        names, columns = self._fetch()
        if not columns[0]:
            raise InputError(f"The query gives no rows from {self}.")
        lines = np.arange(1, len(columns[0]) + 1)
        return Table("the query", tuple(map(clean, names)), tuple(map(_cells, columns)), lines)

    def _fetch(self) -> tuple[list[str], list[list[Any]]]:
        from sqlalchemy import NullPool, create_engine, make_url

        password = os.environ.get(PASSWORD)
        try:
            url = _to_dial(make_url(self.url), password)
            with create_engine(url, poolclass=NullPool).connect() as connection:
                if statement := _READ_ONLY.get(url.get_backend_name()):
                    connection.exec_driver_sql(statement)
                # PostgreSQL then takes one statement only, so no COMMIT can end the transaction.
                options = {"stream_results": True, "no_parameters": True}
                result = connection.exec_driver_sql(self.query, execution_options=options)
                names = list(result.keys())
                columns: list[list[Any]] = [[] for _ in names]
                for rows in result.partitions(_ROWS_AT_ONCE):
                    check_extent("The query", len(columns[0]) + len(rows), len(names))
                    for column, cells in zip(columns, zip(*rows, strict=True), strict=True):
                        column += cells
                return names, columns
        except InputError:
            raise
        except Exception as error:  # each driver has kinds of its own
            cause = _cause(error, password)
        # Out here, so that no traceback holds the driver's error.
        raise InputError(f"Cannot read {self}. {cause}")


Source = Path | Database


def source_from(data: str, query: str | None) -> Source:
    """What `--data` and `--query` name."""
    if "://" not in data:
        if query is not None:
            raise InputError(
                "--query needs a database's URL as the data, like postgresql://user@host/name or "
                "sqlite:///rows.db."
            )
        return Path(data)
    url = _checked_url(data)
    if query is None or not _READS.match(query):
        raise InputError(
            'A database needs a query that only reads, like --query "SELECT * FROM patients".'
        )
    return Database(url, query)


def read_source(source: Source, dialect: Dialect, image_size: Size | None) -> Table:
    if not isinstance(source, Database):
        return read_as(source, dialect, image_size=image_size)
    table = replace(source.read(), dialect=dialect)
    return held_to(table, dialect) if dialect.fixed else table


def _checked_url(text: str) -> str:
    from sqlalchemy import make_url
    from sqlalchemy.exc import ArgumentError

    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        url = None
    if url is None:
        raise InputError(
            "The data is not a database's URL. Write it like postgresql://user@host:5432/name."
        )
    if url.password is not None or _SECRET.search(unquote_plus(text)):
        raise InputError(
            "The database's URL holds a password, which the node would keep in its folder. Take "
            f"it out, and set {PASSWORD} instead."
        )
    if url.get_backend_name() != "sqlite":
        return text
    return f"{url.drivername}:///{Path(url.database or '').resolve()}"


def _to_dial(url: "URL", password: str | None) -> "URL":
    if url.get_backend_name() == "sqlite":
        file = Path(url.database or "").as_uri()
        return url.set(database=file, query={"mode": "ro", "uri": "true"})
    if url.drivername in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg")
    return url.set(password=password or None)


def _cause(error: Exception, password: str | None) -> str:
    said = str(getattr(error, "orig", None) or error)
    forms = (password, quote(password, safe=""), quote_plus(password)) if password else ()
    if any(form in said for form in forms):
        return f"The driver's {type(error).__name__} is not shown, since it holds the password."
    said = " ".join(said.split()).rstrip(".")
    if isinstance(error, ImportError):
        return f"{said}. Install the driver that its URL names."
    return f"{said}." + f" The password is read from {PASSWORD}." * ("password" in said.lower())


def _cells(values: Sequence[Any]) -> Cells:
    kinds = set(map(type, values)) - {type(None)}
    if kinds & {list, dict}:
        return Written.unusable(len(values), _NESTED)
    if kinds <= {int, float, Decimal}:
        numbers = np.array(values, np.float64)
        if float in kinds or not (np.abs(numbers) >= 2**53).any():  # so long ids stay distinct
            return numbers
    return cells_from(np.fromiter(values, object, len(values)))
