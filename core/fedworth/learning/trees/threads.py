"""Running a kernel on several threads, each with its own coalitions.

Numba's own thread pools are unsafe either after a fork or between a node's concurrent jobs.
"""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import pairwise
from typing import TypeVar

import numpy as np
import torch

from fedworth.learning.trees.splits import Ints

T = TypeVar("T")

MIN_WORK = 50_000
"""For one thread, in numbers touched. Less takes no longer than waking it does."""
_sharing = threading.local()


def across_coalitions(kernel: Callable[[int, int], T], work: Ints) -> list[T]:
    """`kernel(first, end)` over ranges of about equal work, which is given as offsets."""
    count, total = len(work) - 1, int(work[-1])
    threads = min(torch.get_num_threads(), count, total // MIN_WORK)
    if threads <= 1 or getattr(_sharing, "now", False):
        return [kernel(0, count)]
    cuts = np.searchsorted(work[:-1] + work[1:], np.arange(1, threads) * (2 * total / threads))
    return side_by_side([partial(kernel, *ends) for ends in pairwise([0, *cuts.tolist(), count])])


def side_by_side(works: Sequence[Callable[[], T]]) -> list[T]:
    """Each on one thread, the first on this one."""

    def alone(work: Callable[[], T]) -> T:
        _sharing.now = True
        try:
            return work()
        finally:
            _sharing.now = False

    futures = [_pool(os.getpid()).submit(alone, work) for work in works[1:]]
    return [alone(works[0]), *(future.result() for future in futures)]


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads."""
    return ThreadPoolExecutor(os.cpu_count(), "trees")
