"""Why a database or a file could not be written, where the remedy differs."""

import errno
import sqlite3
from enum import Enum, auto


class Fault(Enum):
    FULL = auto()
    LOCKED = auto()


_ERRNOS = dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), Fault.FULL)
_POSTGRESQL = {"53100": Fault.FULL, "55P03": Fault.LOCKED}
# SQLite reports a quota, and no room for its shared memory, as errors of input and output.
_SQLITE = {
    sqlite3.SQLITE_FULL: Fault.FULL,
    sqlite3.SQLITE_IOERR_WRITE: Fault.FULL,
    sqlite3.SQLITE_IOERR_SHMSIZE: Fault.FULL,
    sqlite3.SQLITE_BUSY: Fault.LOCKED,
}


def fault_of(error: BaseException | None) -> Fault | None:
    """That of the error, or of one that caused it."""
    if error is None:
        return None
    return (
        _ERRNOS.get(getattr(error, "errno", 0))
        or _POSTGRESQL.get(getattr(error, "sqlstate", ""))
        or _SQLITE.get(getattr(error, "sqlite_errorcode", 0))
        or fault_of(error.__cause__)
    )
