"""The threads in which a node answers, so that one job's long round holds up no other."""

import logging
import threading
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any, TypeVar

from fedworth.learning.interruption import interruptible

log = logging.getLogger(__name__)

T = TypeVar("T")

MAX_IN_HAND = 100
"""More than a server has jobs at work, so that its offers never wait for its rounds."""
EXIT_SECONDS = 2.0


class _Interrupted(BaseException):
    """No `Exception`, which would be answered as the node's failure."""


@dataclass(eq=False)
class _Task:
    name: str
    compute: Callable[[], Any]
    send: Callable[[Any], object]
    wanted: bool = True
    computing: bool = True

    def check(self) -> None:
        if not self.wanted:
            raise _Interrupted


class Workers:
    """Unlike an executor's tasks, these can be interrupted, and one that waits for the network
    does not keep the node from exiting."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._in_hand: set[_Task] = set()
        self._tasks: SimpleQueue[_Task | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []

    def in_hand(self) -> list[str]:
        """Without those that were interrupted."""
        with self._changed:
            return [task.name for task in self._in_hand if task.wanted]

    def start(self, name: str, compute: Callable[[], T], send: Callable[[T], object]) -> None:
        """Waits while every worker is busy."""
        with self._changed:
            self._changed.wait_for(lambda: len(self._in_hand) < MAX_IN_HAND)
            self._in_hand.add(task := _Task(name, compute, send))
            self._tasks.put(task)
            if len(self._threads) < len(self._in_hand):
                self._threads.append(threading.Thread(target=self._work, daemon=True))
                self._threads[-1].start()

    def interrupt(self, names: Collection[str]) -> None:
        with self._changed:
            for task in self._in_hand:
                task.wanted &= task.name not in names

    def shutdown(self) -> None:
        """Interrupt all. A process that exits while a thread is inside PyTorch aborts, so this
        waits for every computation to reach its next check."""

        def idle() -> bool:
            return not any(task.computing for task in self._in_hand)

        self.interrupt(self.in_hand())
        with self._changed:
            if not self._changed.wait_for(idle, EXIT_SECONDS):
                log.info("Waiting for a computation to stop.")
                self._changed.wait_for(idle)
        for _ in self._threads:
            self._tasks.put(None)
        deadline = time.monotonic() + EXIT_SECONDS
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def _work(self) -> None:
        while self._do(self._tasks.get()):
            pass

    def _do(self, task: _Task | None) -> bool:
        if task is None:
            return False
        try:
            with interruptible(task.check):
                result = task.compute()
                with self._changed:
                    task.computing = False
                    self._changed.notify_all()
                task.send(result)
        except _Interrupted:
            log.info("Stopped work on a request whose answer is no longer awaited.")
        except Exception:
            log.exception("Could not answer a message.")
        with self._changed:
            self._in_hand.discard(task)
            self._changed.notify_all()
        return True
