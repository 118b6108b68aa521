"""The threads in which a node answers, so that one job's long round holds up no other."""

import logging
import threading
from collections.abc import Callable
from queue import SimpleQueue

log = logging.getLogger(__name__)

MAX_AT_ONCE = 8


class Workers:
    """Unlike an executor's threads, these do not keep a node from exiting in a long round."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._in_hand: set[str] = set()
        self._tasks: SimpleQueue[tuple[str, Callable[[], object]] | None] = SimpleQueue()
        self._threads = 0

    def in_hand(self) -> list[str]:
        with self._changed:
            return list(self._in_hand)

    def start(self, name: str, task: Callable[[], object]) -> None:
        """Waits while every worker is busy."""
        with self._changed:
            self._changed.wait_for(lambda: len(self._in_hand) < MAX_AT_ONCE)
            self._in_hand.add(name)
            if self._threads < len(self._in_hand):
                self._threads += 1
                threading.Thread(target=self._work, daemon=True).start()
        self._tasks.put((name, task))

    def shutdown(self, seconds: float) -> None:
        """Wait this long for the tasks in hand."""
        with self._changed:
            self._changed.wait_for(lambda: not self._in_hand, seconds)
        for _ in range(self._threads):
            self._tasks.put(None)

    def _work(self) -> None:
        while self._do(self._tasks.get()):
            pass

    def _do(self, given: tuple[str, Callable[[], object]] | None) -> bool:
        if given is None:
            return False
        name, task = given
        try:
            task()
        except Exception:
            log.exception("Could not answer a message.")
        with self._changed:
            self._in_hand.discard(name)
            self._changed.notify_all()
        return True
