"""A cached property for what waits on nodes."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class unlocked_cached_property(Generic[T]):
    """In Python 3.11, `functools.cached_property` has one lock for all instances, so one job's
    wait for a node would hold up every other job."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute

    def __get__(self, instance: object, owner: type | None = None) -> T:
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value
