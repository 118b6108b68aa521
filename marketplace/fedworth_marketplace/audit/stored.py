"""Read a database's rows for an audit, and name those that disagree with the log."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, TypeVar

from sqlalchemy import Executable, inspect, select
from sqlalchemy.orm import InstrumentedAttribute, Session, lazyload

from fedworth.errors import FedworthError
from fedworth_marketplace.db.records import Record
from fedworth_marketplace.errors import DamagedError
from fedworth_marketplace.money.currency import Currency

RecordT = TypeVar("RecordT", bound=Record)

TIME_TOLERANCE = timedelta(hours=1)
"""A row and its entry each read the clock, and a machine may sleep between the two."""
_AMOUNTS = ("amount", "fee", "refund", "least_budget", "default_ask")
_MAX_SHOWN = 80


@dataclass(frozen=True)
class About:
    """Equals any time that is near an entry's."""

    time: str

    def __eq__(self, stored: object) -> bool:
        logged = datetime.fromisoformat(self.time)
        return isinstance(stored, datetime) and abs(stored - logged) <= TIME_TOLERANCE

    def __hash__(self) -> int:
        return 0

    def __str__(self) -> str:
        return self.time


class Cursor:
    """Rows in the order of their first column, which is a place in the log."""

    def __init__(self, table: str, rows: Iterator[Sequence[Any]]) -> None:
        self._table, self._rows, self._ahead = table, rows, next(rows, None)

    def take(self, place: int) -> list[tuple[Any, ...]]:
        taken = []
        # SQLite lets a column of integers hold anything.
        while self._ahead and (not isinstance(self._ahead[0], int) or self._ahead[0] <= place):
            taken.append(tuple(self._ahead))
            self._ahead = next(self._rows, None)
        return taken

    def finish(self) -> None:
        if self._ahead:
            raise surplus(self._table, self._ahead[:2])


class Stored:
    """One snapshot. It keeps no row, so an audit's memory doesn't grow with the log."""

    def __init__(self, session: Session, cursors: ExitStack) -> None:
        self.session, self._cursors, self.currency = session, cursors, Currency()

    def stream(self, query: Executable) -> Iterator[Sequence[Any]]:
        rows = self.session.connection().execute(query.execution_options(yield_per=200))
        return iter(self._cursors.enter_context(closing(rows)))

    def cursor(self, place: InstrumentedAttribute[int], *others: Any) -> Cursor:
        rows = self.stream(select(place, *others).order_by(place))
        return Cursor(place.class_.__tablename__, rows)

    def find(self, table: type[RecordT], key: Any) -> RecordT | None:
        with readable(table, key):
            return self.session.get(table, key, options=[lazyload("*")])

    def get(self, table: type[RecordT], key: Any, index: int) -> RecordT:
        """The row that entry `index` calls for."""
        row = self.find(table, key)
        if row is None:
            what = name_of(table.__tablename__, key)
            raise DamagedError(f"It lacks {what}, which entry {index} calls for.", index)
        return row

    def hold(self, row: Record, index: int, /, **logged: object) -> None:
        """Each keyword is a column, with what the log up to entry `index` gives for it."""
        for column, due in logged.items():
            with readable(type(row), inspect(row).identity):
                stored = getattr(row, column)
            if due != stored:
                shown = [self._shown(column, each) for each in (stored, due)]
                raise wrong(row, index, "has the `{}` {}, but the log gives {}", column, *shown)

    def check_references(self) -> None:
        """The database does this too, but only while its owner lets it."""
        for table in Record.metadata.sorted_tables:
            for key in sorted(table.foreign_keys, key=lambda each: each.parent.name):
                target = select(key.column).where(key.column == key.parent).exists()
                orphans = select(key.parent, *table.primary_key).where(
                    key.parent.is_not(None), ~target
                )
                for missing, *row in self.session.execute(orphans.limit(1)):
                    raise DamagedError(
                        f"It lacks {name_of(key.column.table.name, missing)}, to which "
                        f"{name_of(table.name, row)} refers."
                    )

    def _shown(self, column: str, content: object) -> str:
        if column in _AMOUNTS and isinstance(content, int):
            return self.currency.format(content)
        if column == "carried_over" and isinstance(content, Mapping):
            each = (f"{self._shown('amount', owed)} for {who}" for who, owed in content.items())
            return " and ".join(each) or "none"
        text = "none" if content is None else " ".join(str(content).split())
        return text if len(text) <= _MAX_SHOWN else f"{text[:_MAX_SHOWN]}…"


def name_of(table: str, key: object) -> str:
    parts = key if isinstance(key, tuple | list) else [key]
    return f"the row {', '.join(str(part)[:_MAX_SHOWN] for part in parts)} of `{table}`"


def wrong(row: Record, index: int, why: str, *parts: str) -> DamagedError:
    """`why` goes on from the row's name, and has a `{}` for each of `parts`."""
    name = name_of(row.__tablename__, inspect(row).identity)
    whose = getattr(row, "contributor_id", None) or getattr(row, "buyer_id", None)
    if whose and whose not in name:
        name += f", for {whose},"
    return DamagedError(f"By entry {index}, {name} {why.format(*parts)}.", index)


def surplus(table: str, key: object) -> DamagedError:
    return DamagedError(f"No entry calls for {name_of(table, key)}.")


@contextmanager
def readable(table: type[Record], key: object) -> Iterator[None]:
    """For a row that may hold anything: SQLite has no types, and JSON has no shape."""
    try:
        yield
    except FedworthError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise DamagedError(f"It cannot read {name_of(table.__tablename__, key)}.") from error
