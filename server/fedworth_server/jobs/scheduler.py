"""Which of the claimed jobs may work now."""

import threading
import time
from collections.abc import Callable

TIME_SLICE_SECONDS = 60.0
"""After this long, a job gives way to one that waits."""


class Scheduler:
    """First come, first served, and `most` at a time. A job may ask to work alone."""

    def __init__(self, most: int) -> None:
        self._most, self._changed = most, threading.Condition()
        self._queue: dict[str, int] = {}
        """The places that each job asks for, in the order of asking."""
        self._working: dict[str, tuple[int, float]] = {}
        """Its places, and since when."""

    def has_room(self) -> bool:
        """Whether one more job would soon get a slot."""
        with self._changed:
            return not self._queue and (self._free() > 0 or any(map(self._overdue, self._working)))

    def enqueue(self, job: str, alone: bool) -> None:
        with self._changed:
            self._queue.setdefault(job, self._most if alone else 1)

    def take(self, job: str, check: Callable[[], object]) -> None:
        """Wait in the queue. `check` may raise, after which the job must `leave`."""
        with self._changed:
            while next(iter(self._queue)) != job or self._free() < self._queue[job]:
                check()
                self._changed.wait(0.25)
            self._working[job] = self._queue.pop(job), time.monotonic()
            self._changed.notify_all()

    def must_yield(self, job: str) -> bool:
        with self._changed:
            return bool(self._queue) and job in self._working and self._overdue(job)

    def leave(self, job: str) -> None:
        with self._changed:
            self._queue.pop(job, None)
            self._working.pop(job, None)
            self._changed.notify_all()

    def _free(self) -> int:
        return self._most - sum(places for places, _ in self._working.values())

    def _overdue(self, job: str) -> bool:
        return time.monotonic() - self._working[job][1] > TIME_SLICE_SECONDS
