"""Ending a long computation from outside, between two of its steps.

Every loop over `chunks` checks, and so does each step of a network, and each shard of trees.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_CHECKS: ContextVar[tuple[Callable[[], object], ...]] = ContextVar("checks", default=())


@contextmanager
def interruptible(check: Callable[[], object]) -> Iterator[None]:
    """In the block, this thread's computations call `check` often. It ends them by raising."""
    token = _CHECKS.set((*_CHECKS.get(), check))
    try:
        yield
    finally:
        _CHECKS.reset(token)


def check_interrupted() -> None:
    for check in _CHECKS.get():
        check()
