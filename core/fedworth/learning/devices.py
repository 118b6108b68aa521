"""Where tensors live, and how much of them at once."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from functools import cache, lru_cache

import torch

from fedworth.errors import InputError
from fedworth.learning.interruption import check_interrupted
from fedworth.learning.precision import full_precision
from fedworth.parameters import choice

log = logging.getLogger(__name__)

DEVICES = ("auto", "cpu", "cuda")
GPU = torch.device("cuda")
_TRYING = threading.Lock()


def pick_device(name: str = "auto", note: Callable[[str], object] = log.warning) -> torch.device:
    """`auto` is CUDA where a GPU works, and else the CPU. `note` is told of a GPU that does not."""
    _keep_freed_memory()
    if choice("device", name, DEVICES) == "cpu":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        cause = "sees no GPU." if torch.version.cuda else "was built without CUDA."
    elif not (fault := _gpu_fault()):
        return GPU
    else:
        cause = f"cannot use the GPU. {fault}"
        if name == "auto":
            note(f"The CPU is used, since PyTorch {torch.__version__} {cause}")
    if name == "auto":
        return torch.device("cpu")
    raise InputError(
        f"The device `cuda` was asked for, but PyTorch {torch.__version__} {cause} "
        "Use the device `cpu` or `auto`."
    )


def _gpu_fault() -> str:
    """Why the GPU is of no use; empty if it works."""
    try:
        # PyTorch loads its linear algebra at the first call, and raises if two threads make that.
        with _TRYING:
            return _try_gpu()
    except (RuntimeError, MemoryError):
        return "Its memory is full. Stop other programs that use it."


@cache
def _try_gpu() -> str:
    """Raises if memory runs out, which may pass, and so is not remembered."""
    try:
        with full_precision():
            # TF32 keeps ten binary places, and would round these to 1.
            numbers = torch.full((256, 256), 1 + 2**-12, dtype=torch.float32, device=GPU)
            identity = torch.eye(256, dtype=torch.float32, device=GPU)
            exact = (numbers @ identity).equal(numbers)
            torch.linalg.cholesky(identity.double())
    except Exception as error:  # PyTorch's start-up checks raise several unrelated types.
        if is_out_of_memory(error):
            raise
        first_line = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        return (
            f"A first computation on it failed: {first_line}. Install a build of PyTorch that "
            "suits the card and its driver."
        )
    return "" if exact else "It rounds float32 products to TF32. Unset NVIDIA_TF32_OVERRIDE."


def _keep_freed_memory() -> None:
    """glibc hands freed tensors back to the kernel, and faults their pages in again for the next
    ones, a fifth of a training's time. Once it has freed one large block it keeps smaller ones."""
    torch.empty(30 * 2**20, dtype=torch.uint8)


def working_bytes(device: torch.device) -> int:
    """The size to aim for in one temporary tensor: a CPU is fastest inside its cache."""
    return 2**21 if device.type == "cpu" else min(_free_bytes(device) // 32, 2**28)


def batch_bytes(device: torch.device) -> int:
    """The size to aim for in the state that a batch of coalitions keeps between rounds."""
    return 2**24 if device.type == "cpu" else min(_free_bytes(device) // 32, 2**31)


def coalitions_at_once(device: torch.device, products: int) -> int:
    """How many coalitions it takes to keep the device busy, if each needs so many multiplications
    a round. Fewer would finish hardly sooner. One is enough for a CPU."""
    return 1 if device.type == "cpu" else max(1, 2**33 // products)


def _free_bytes(device: torch.device) -> int:
    # Other programs come and go, but asking the driver is too slow to do for each tensor.
    return _free_bytes_at(device, int(time.monotonic()))


@lru_cache(maxsize=1)
def _free_bytes_at(device: torch.device, second: int) -> int:
    """With what PyTorch keeps for reuse. A power of two, so that batches seldom vary by run."""
    kept = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return 1 << (max(torch.cuda.mem_get_info(device)[0] + kept, 2**26).bit_length() - 1)


def chunks(count: int, most: int) -> Iterator[slice]:
    """Cover `count` items with the fewest slices of about equal length, none above `most`.

    Before each, an `interruptible` computation may be ended.
    """
    parts = -(-count // max(most, 1))
    for part in range(parts):
        check_interrupted()
        yield slice(count * part // parts, count * (part + 1) // parts)


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    # The CPU's allocator and CUDA's libraries raise a plain RuntimeError.
    signs = ("can't allocate memory", "out of memory", "ALLOC_FAILED")
    return isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)
