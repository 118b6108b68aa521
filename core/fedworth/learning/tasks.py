"""What a node may be asked in one round. It answers nothing that its job's model does not list."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor

from fedworth.learning.sites import Arrays

COALITIONS = "coalitions"
Shape = tuple[int | str, ...]
"""A side that is named may have any length, but the same one throughout a request."""
Check = Callable[[Tensor], bool]


def is_mask(array: Tensor) -> bool:
    return array.dtype == torch.bool


def is_finite(array: Tensor) -> bool:
    return array.dtype in (torch.float32, torch.float64) and bool(array.isfinite().all())


def is_natural(array: Tensor) -> bool:
    return array.dtype == torch.int64 and bool(array.min() >= 0)


@dataclass(frozen=True)
class Task:
    request: dict[str, Shape]
    reply: dict[str, Shape]
    meaning: str
    """What the reply is, in words for the node's owner."""
    checks: Mapping[str, Check] = field(default_factory=dict)
    """What the request's arrays must hold. `members` is a mask, and others are finite numbers."""
    continues: bool = False
    """Whether the reply depends on the requests since the last one that does not."""

    def fits(self, request: Arrays) -> bool:
        """Whether the request holds just this task's arrays. They can name players, but no row."""
        if request.keys() != self.request.keys():
            return False
        named: dict[str, int] = {}
        for name, shape in self.request.items():
            if request[name].dim() != len(shape):
                return False
            for side, length in zip(shape, request[name].shape, strict=True):
                expected = named.setdefault(side, length) if isinstance(side, str) else side
                if length != expected or not length:
                    return False
        checks = {"members": is_mask, **self.checks}
        return all(checks.get(name, is_finite)(array) for name, array in request.items())
