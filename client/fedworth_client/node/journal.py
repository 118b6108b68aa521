"""The node's own record of every job: its terms, the owner's decision, and all that was sent.

It also holds what the node enforces across restarts, so an answer leaves only once it is in here.
"""

import json
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from fedworth.errors import InputError
from fedworth_client.node.terms import Terms, read_terms

JOURNAL = "journal.db"
_VERSION = 1
_GRACE_SECONDS = 60
"""A job that is still being offered is pending, whatever its terms said."""
_TABLES = f"""
CREATE TABLE IF NOT EXISTS jobs (
    valuation TEXT PRIMARY KEY,
    entry TEXT NOT NULL,
    first_offered REAL NOT NULL,
    last_offered REAL NOT NULL,
    waiting INTEGER NOT NULL DEFAULT 0,
    decision TEXT,
    refusal TEXT,
    inputs TEXT,
    served TEXT,
    acceptance TEXT,
    turn INTEGER NOT NULL DEFAULT 0,
    rounds INTEGER NOT NULL DEFAULT 0,
    bytes INTEGER NOT NULL DEFAULT 0,
    ended INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE IF NOT EXISTS rounds (
    valuation TEXT NOT NULL REFERENCES jobs,
    number INTEGER NOT NULL,
    time REAL NOT NULL,
    task TEXT NOT NULL,
    arrays TEXT NOT NULL,
    bytes INTEGER NOT NULL,
    PRIMARY KEY (valuation, number)
);
PRAGMA user_version = {_VERSION};
"""
# Beside the version's tables, so that a node of the first release can go on using the file.
_BUYERS = "CREATE TABLE IF NOT EXISTS buyers (valuation TEXT PRIMARY KEY, buyer_name TEXT NOT NULL)"
_JOBS = "SELECT * FROM jobs LEFT JOIN buyers USING (valuation)"
MAX_NAME_LENGTH = 200

State = Literal["pending", "lapsed", "approved", "declined", "refused", "agreed", "ended"]


@dataclass(frozen=True)
class Job:
    """Times are seconds since 1970.

    `inputs` is a hash of the offer's encoding, bins and projection, and `served` one of the rows as
    they are served. `turn` counts acceptances: only the site of the latest may answer. `buyer_name`
    is the marketplace's word. It is neither signed nor logged, and an earlier server gives none.
    """

    valuation: str
    entry: str
    first_offered: float
    last_offered: float
    waiting: bool
    decision: Literal["approved", "declined"] | None
    refusal: str | None
    inputs: str | None
    served: str | None
    acceptance: dict[str, Any] | None
    turn: int
    rounds: int
    bytes: int
    ended: bool
    buyer_name: str | None

    @property
    def ask(self) -> int | None:
        """As the node signed it, or else the pool's default. None until it has agreed."""
        if self.acceptance is None:
            return None
        return int(self.acceptance["participation"].get("ask", self.terms.default_ask))

    @property
    def terms(self) -> Terms:
        return read_terms(json.loads(self.entry)).event

    @property
    def decide_by(self) -> float:
        return self.first_offered + self.terms.approval_seconds

    @property
    def state(self) -> State:
        if self.decision == "declined":
            return "declined"
        if self.acceptance:
            return "ended" if self.ended else "agreed"
        if not self.waiting:
            return "refused"
        if self.ended or time.time() > max(self.decide_by, self.last_offered + _GRACE_SECONDS):
            return "lapsed"
        return self.decision or "pending"


@dataclass(frozen=True)
class Round:
    """One answer: the shape of each of its arrays, and their size together."""

    number: int
    time: float
    task: str
    arrays: dict[str, list[int]]
    bytes: int


class Journal:
    """Any number of processes may have it open. Every method raises `InputError` at a fault."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / JOURNAL
        with self._faults():
            # SQLite would let everybody read a file that it made.
            self._path.touch(mode=0o600)
            self._db = sqlite3.connect(self._path, timeout=30, check_same_thread=False)
            self._db.row_factory = sqlite3.Row
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > _VERSION:
                raise InputError(f"{self._path} is from a later fedworth. Upgrade this one.")
            if version < _VERSION:
                self._db.executescript(f"PRAGMA journal_mode = WAL; {_TABLES}")
            self._db.execute(_BUYERS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._db.close()

    def jobs(self) -> list[Job]:
        """Oldest first."""
        return [_job(row) for row in self._run(f"{_JOBS} ORDER BY jobs.rowid")]

    def job(self, valuation: str) -> Job:
        found = self._run(f"{_JOBS} WHERE valuation = ?", valuation)
        if not found:
            raise InputError(f"This node was offered no job {valuation!r}. See: fedworth node jobs")
        return _job(found[0])

    def rounds(self, valuation: str) -> list[Round]:
        found = self._run(
            "SELECT number, time, task, arrays, bytes FROM rounds WHERE valuation = ? "
            "ORDER BY number",
            valuation,
        )
        return [Round(**dict(row) | {"arrays": json.loads(row["arrays"])}) for row in found]

    def offered(self, valuation: str, entry: str, buyer_name: object = None) -> Job:
        """The job as it is known. Its `entry` stays the one that came first."""
        now = time.time()
        self._run(
            "INSERT INTO jobs (valuation, entry, first_offered, last_offered) VALUES (?, ?, ?, ?) "
            "ON CONFLICT DO UPDATE SET last_offered = excluded.last_offered",
            *(valuation, entry, now, now),
        )
        if isinstance(buyer_name, str):
            # It is shown in the owner's terminal.
            name = "".join(filter(str.isprintable, buyer_name[:MAX_NAME_LENGTH]))
            self._run("INSERT OR IGNORE INTO buyers VALUES (?, ?)", valuation, name)
        return self.job(valuation)

    def wait(self, valuation: str) -> None:
        self._set(valuation, "waiting = 1, refusal = NULL")

    def refuse(self, valuation: str, reason: str) -> None:
        self._set(valuation, "waiting = 0, refusal = ?", reason)

    def decide(self, valuation: str, *, approved: bool) -> Job:
        """A job may be declined while it runs. One that was declined stays so."""
        state = self.job(valuation).state
        open_to = ("pending", "approved") + (() if approved else ("agreed", "declined"))
        if state not in open_to:
            raise InputError(
                f"{valuation} is {state}, so it cannot be {'approved' if approved else 'declined'}."
                " See what waits: fedworth node jobs --pending"
            )
        self._set(valuation, "decision = ?", "approved" if approved else "declined")
        return self.job(valuation)

    def pin_inputs(self, valuation: str, inputs: str) -> bool:
        """Whether these are the first that the job came with."""
        self._set(valuation, "inputs = coalesce(inputs, ?)", inputs)
        return self.job(valuation).inputs == inputs

    def agree(self, valuation: str, served: str, acceptance: Mapping[str, Any]) -> Job:
        """The first acceptance stays, so that offering again draws no new nonce for the seed."""
        self._set(
            valuation,
            "served = coalesce(served, ?), acceptance = coalesce(acceptance, ?), "
            "turn = turn + 1, waiting = 0, refusal = NULL",
            *(served, json.dumps(acceptance)),
        )
        return self.job(valuation)

    def send(
        self,
        valuation: str,
        most: int,
        task: str,
        shapes: Mapping[str, Sequence[int]],
        size: int,
        *,
        synced: bool = True,
    ) -> bool:
        """Count and record a round, unless the job has had `most`.

        A record that is not `synced` outlasts a crash, and a power cut only once a later one is.
        """
        with self._faults(), self._syncing(synced), self._db:
            # One statement tests and counts, or two processes could each take the last round.
            counted = self._db.execute(
                "UPDATE jobs SET rounds = rounds + 1, bytes = bytes + ? "
                "WHERE valuation = ? AND rounds < ?",
                (size, valuation, most),
            ).rowcount
            if counted:
                self._db.execute(
                    "INSERT INTO rounds SELECT valuation, rounds, ?, ?, ?, ? FROM jobs "
                    "WHERE valuation = ?",
                    (time.time(), task, json.dumps(shapes), size, valuation),
                )
        return bool(counted)

    def end(self, valuation: str) -> None:
        self._set(valuation, "ended = 1")

    def _set(self, valuation: str, changes: str, *values: object) -> None:
        self._run(f"UPDATE jobs SET {changes} WHERE valuation = ?", *values, valuation)

    def _run(self, statement: str, *values: object) -> list[sqlite3.Row]:
        with self._faults(), self._db:
            return self._db.execute(statement, values).fetchall()

    @contextmanager
    def _syncing(self, synced: bool) -> Iterator[None]:
        self._db.execute(f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
        try:
            yield
        finally:
            self._db.execute("PRAGMA synchronous = FULL")

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            raise InputError(
                f"Cannot keep the node's journal in {self._path}: {error}. Free some space, or "
                "restore the file. Until then the node answers nothing."
            ) from error


def _job(row: sqlite3.Row) -> Job:
    parsed = {
        "acceptance": row["acceptance"] and json.loads(row["acceptance"]),
        "waiting": bool(row["waiting"]),
        "ended": bool(row["ended"]),
    }
    return Job(**dict(row) | parsed)
