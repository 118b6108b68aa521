"""Buyers take turns at having their files read."""

from collections import defaultdict
from collections.abc import Callable
from typing import TypeVar

from anyio import CapacityLimiter, Lock, to_thread

from fedworth_server.config.limits import READERS

ResultT = TypeVar("ResultT")


class Turns:
    """A buyer has one request at a time in the queue, so alone it never holds every reader.

    Its next one joins the end of the queue. A request that waits holds no thread.
    """

    def __init__(self) -> None:
        self._readers = CapacityLimiter(READERS)
        self._by_buyer = defaultdict[str, Lock](Lock)

    async def run(self, buyer_id: str, work: Callable[[], ResultT]) -> ResultT:
        async with self._by_buyer[buyer_id]:
            return await to_thread.run_sync(work, limiter=self._readers)
