"""Keeping float32 at its full precision, without which the solvers do not converge.

PyTorch rounds products to TF32 or bfloat16 if the program or the environment allows it, and
convolutions on a GPU by default. These settings belong to the whole process, so they are changed
only while fedworth computes, and then put back.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

_BACKENDS: Any = torch.backends
_OPERATORS = (
    *(_BACKENDS.cuda.matmul, _BACKENDS.cudnn.conv, _BACKENDS.cudnn.rnn),
    *(_BACKENDS.mkldnn.matmul, _BACKENDS.mkldnn.conv, _BACKENDS.mkldnn.rnn),
)


class _Pin:
    """Calls on several threads overlap. The last one out restores what the first one found."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            restore = _pin()
            if not self._users:
                self._restore = restore
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._restore()


_PIN = _Pin()


@contextmanager
def full_precision() -> Iterator[None]:
    """For a block, or as a decorator. It also suspends the calling thread's autocast."""
    with _PIN, torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
        yield


def _pin() -> Callable[[], None]:
    """Gives the function that undoes it.

    PyTorch has a setting for each operator, and two older switches, which raise when read while
    they contradict those. Other libraries read the switches, so both kinds are set.
    """
    before = [operator.fp32_precision for operator in _OPERATORS]
    _all_ieee()
    matmul = torch.get_float32_matmul_precision()
    try:
        cudnn = _BACKENDS.cudnn.allow_tf32
    except RuntimeError:
        cudnn = True  # Only True contradicts `ieee`.
    _switch("highest", cudnn=False)
    _all_ieee()

    def restore() -> None:
        _switch(matmul, cudnn=cudnn)
        for operator, precision in zip(_OPERATORS, before, strict=True):
            # One that followed its backend's setting goes on following it.
            operator.fp32_precision = "none"
            if operator.fp32_precision != precision:
                operator.fp32_precision = precision

    return restore


def _all_ieee() -> None:
    for operator in _OPERATORS:
        operator.fp32_precision = "ieee"


def _switch(matmul: str, *, cudnn: bool) -> None:
    torch.set_float32_matmul_precision(matmul)
    _BACKENDS.cudnn.allow_tf32 = cudnn
