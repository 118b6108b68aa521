"""Compiling the kernels with Numba."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """It runs without Python's lock, and is cached beside its source or in the user's folder."""
    try:
        return njit(nogil=True, cache=True)(kernel)
    except RuntimeError:
        # Neither can be written to, so each process compiles for itself.
        return njit(nogil=True)(kernel)
