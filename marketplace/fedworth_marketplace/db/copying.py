"""All of one database into another, of the same kind or not. Backups and restores are this."""

from sqlalchemy import Connection, LargeBinary, insert, select

from fedworth_marketplace.db.records import Record, SignIn, ValuationFile, ValuationRecord
from fedworth_marketplace.valuations.retention import EXPIRING

_ROWS_AT_ONCE = 1000


def copy_tables(source: Connection, target: Connection) -> None:
    """Both are at the latest revision, and `target` is empty.

    The uploads of valuations that have ended stay behind, since no copy may outlive their time.
    So do sessions, since one that has been signed out of must not come back.
    """
    for table in Record.metadata.sorted_tables:
        if table is SignIn.__table__:
            continue
        # A table with binary columns that is no part of the log holds files, which can be large.
        holds_files = not table.name.startswith("log_") and any(
            isinstance(column.type, LargeBinary) for column in table.columns
        )
        query = select(table).execution_options(yield_per=1 if holds_files else _ROWS_AT_ONCE)
        if table is ValuationFile.__table__:
            ended = select(ValuationRecord.id).where(ValuationRecord.ended_at.is_not(None))
            query = query.where(~(EXPIRING & ValuationFile.valuation_id.in_(ended)))
        for rows in source.execute(query).mappings().partitions():
            target.execute(insert(table), [dict(row) for row in rows])
