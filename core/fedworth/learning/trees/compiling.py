"""Compiling the kernels with Numba."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit

F = TypeVar("F", bound=Callable[..., Any])


def compiled(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """It runs without Python's lock, and is cached beside its source or in the user's folder."""
    try:
        return njit(nogil=True, cache=True)(kernel)
    except RuntimeError:
        # Neither can be written to, so each process compiles for itself.
        return njit(nogil=True)(kernel)


def compiled_from_folder(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """For a kernel with parts in the files beside its own, whose changes Numba would not notice."""
    sources = sorted(Path(kernel.__code__.co_filename).parent.glob("*.py"))
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources))
    # The cache's files are named after this.
    kernel.__qualname__ += f"_{digest.hexdigest()[:12]}"
    return compiled(kernel)


def inner(part: F) -> F:
    """A part of a kernel that makes no array, so it need not count references to those it reads.

    It is compiled into each caller. Dividing by zero gives infinity, as in NumPy.
    """
    options: Any = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(F, njit(error_model="numpy", forceinline=True, **options)(part))
