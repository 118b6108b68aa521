"""One coordinator's hold on one job: its slot in the scheduler, its waits, and the end of both."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from datetime import datetime, timedelta

from fedworth_marketplace.db.records import now
from fedworth_marketplace.market import Marketplace
from fedworth_marketplace.valuations import leases, rosters
from fedworth_marketplace.valuations.jobs import Job
from fedworth_server.jobs.scheduler import Scheduler

RECONNECT = timedelta(seconds=15)
"""After a start, nodes get this long to dial in again before any counts as offline."""
SUSPECT_CRASHES = 2
"""From then on a job works alone, so that its next crash is held against no other."""
POOL_SECONDS = 1.0


class JobInterruptedError(Exception):
    """The server is stopping, or the job was cancelled or taken over. It is not a failure."""


class Counters:
    """Totals that the threads of all jobs add to."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._totals: Counter[str] = Counter()

    def add(self, **amounts: int) -> None:
        with self._lock:
            self._totals.update(amounts)

    def totals(self) -> Counter[str]:
        with self._lock:
            return self._totals.copy()


class JobContext:
    """Only `end` and `parked` are for other threads than the job's own."""

    def __init__(
        self,
        market: Marketplace,
        job: Job,
        scheduler: Scheduler,
        counters: Counters,
        server_started: datetime,
        on_change: Callable[[], object],
    ) -> None:
        self.market, self.job, self.counters = market, job, counters
        self._server_started = server_started
        self._scheduler, self._on_change, self._ended = scheduler, on_change, threading.Event()
        self._working, self._alone = False, job.crashes >= SUSPECT_CRASHES
        self.parked = False
        self._pool: tuple[float, set[str]] | None = None
        scheduler.enqueue(job.id, self._alone)

    def end(self) -> None:
        self._ended.set()

    def check(self) -> None:
        if self._ended.is_set():
            raise JobInterruptedError

    def meanwhile(self) -> None:
        """Call this often. It never blocks, but `work` must precede the next computation."""
        self.check()
        if self._scheduler.must_yield(self.job.id):
            self._release_slot()

    def work(self) -> None:
        """Wait for a slot, unless this job has one."""
        self.meanwhile()
        if not self._working:
            self.unpark()
            self._scheduler.enqueue(self.job.id, self._alone)
            self._scheduler.take(self.job.id, self.check)
            self._mark(working=True)

    def wait(self, seconds: float) -> None:
        """Let other jobs work while this one waits for people or machines."""
        self._release_slot()
        self._ended.wait(seconds)
        self.check()

    def park(self) -> None:
        """Until its next `work`, the job counts against no limit, so it must hold no data."""
        if not self.parked:
            self.parked = True
            self.counters.add(parked_jobs=1)
            self._on_change()

    def unpark(self) -> None:
        if self.parked:
            self.parked = False
            self.counters.add(parked_jobs=-1)

    def may_be_reconnecting(self, key: str) -> bool:
        """Whether this node lost the server in a restart, and has had no time to come back."""
        started = self._server_started
        known = any(node.public_key == key and node.joined_at < started for node in self.job.nodes)
        return known and now() < started + RECONNECT

    def pool_keys(self, *, fresh: bool = False) -> set[str]:
        """Of the nodes that were neither revoked nor withdrawn a moment ago."""
        if fresh or self._pool is None or time.monotonic() - self._pool[0] > POOL_SECONDS:
            self._pool = time.monotonic(), rosters.present_keys(self.market, self.job.terms.pool)
        return self._pool[1]

    def _release_slot(self) -> None:
        if self._working:
            self._scheduler.leave(self.job.id)
            self._mark(working=False)

    def _mark(self, *, working: bool) -> None:
        self._working = working
        leases.mark_working(self.market, self.job.id, self.job.lease, working)
        self._on_change()
