"""Messages that wait for their nodes, and replies that wait for the coordinator."""

import asyncio
import contextlib
import threading
from collections import defaultdict
from collections.abc import Callable, Collection

from flwr.app import Message


class Mailbox:
    """A request is handed out again and again until it is answered or withdrawn.

    So a node that loses its connection, in a poll or in its reply, loses no message.
    """

    def __init__(self) -> None:
        # The coordinator's threads and the event loop both come here.
        self._changed = threading.Condition()
        self._waiting: defaultdict[int, dict[str, bytes]] = defaultdict(dict)
        self._replies: dict[str, Message] = {}
        self._pollers: defaultdict[int, set[Callable[[], object]]] = defaultdict(set)
        self.closed = False

    def post(self, node: int, message_id: str, request: bytes) -> None:
        with self._changed:
            self._waiting[node][message_id] = request
            self.rouse(node)

    def rouse(self, node: int) -> None:
        """End the node's open polls."""
        with self._changed:
            for wake in self._pollers[node]:
                wake()

    def unwanted(self, node: int, message_ids: Collection[str]) -> list[str]:
        """Those that the node does not owe an answer to."""
        with self._changed:
            return [key for key in message_ids if key not in self._waiting[node]]

    async def poll(
        self, node: int, seconds: float, besides: Collection[str] = (), *, watch: bool = False
    ) -> bytes | None:
        """The node's oldest unanswered request that it is not at work on. Waits this long, but
        with `watch` not at all if some of that work is `unwanted`."""
        loop, arrived = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            loop.call_soon_threadsafe(arrived.set)

        def oldest() -> bytes | None:
            waiting = self._waiting[node].items()
            return next((request for key, request in waiting if key not in besides), None)

        with self._changed:
            if oldest() is not None or self.closed or (watch and self.unwanted(node, besides)):
                arrived.set()
            self._pollers[node].add(wake)
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await arrived.wait()
        finally:
            with self._changed:
                self._pollers[node].discard(wake)
        with self._changed:
            return oldest()

    def answer(self, node: int, message_id: str, reply: Message) -> None:
        """Kept only if this very node still owes that answer."""
        with self._changed:
            if self._waiting[node].pop(message_id, None) is not None:
                self._replies[message_id] = reply
                self._changed.notify_all()

    def collect(self, message_ids: Collection[str], seconds: float) -> list[Message]:
        """The replies that are there, waiting this long for all of them."""

        def done() -> bool:
            return self.closed or all(message_id in self._replies for message_id in message_ids)

        with self._changed:
            self._changed.wait_for(done, seconds)
            return [self._replies.pop(key) for key in message_ids if key in self._replies]

    def withdraw(self, node: int, message_id: str) -> None:
        with self._changed:
            self._waiting[node].pop(message_id, None)
            self._replies.pop(message_id, None)
            self.rouse(node)

    def close(self) -> None:
        """End every wait, now and from now on."""
        with self._changed:
            self.closed = True
            self._changed.notify_all()
            for wake in set().union(*self._pollers.values()):
                wake()
