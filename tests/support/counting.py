"""Counting what a GPU would be asked to do. Use it inside `pretend_gpu`, or on a real one."""

from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

READ_BY_THE_HOST = {
    *("_local_scalar_dense", "is_nonzero", "equal", "allclose", "_linalg_check_errors"),
    # The host must know the size of these results.
    *("nonzero", "masked_select", "bincount", "_unique2", "unique_dim", "unique_consecutive"),
}
INDEXING = {"index", "index_put", "index_put_"}


@dataclass
class Counts:
    """Each by the operator's name, so that a failed test shows what grew."""

    launches: Counter = field(default_factory=Counter)
    """Operators on the device, without those that only make a view."""
    syncs: Counter = field(default_factory=Counter)
    """Those for which the host waits: reading a number or a size, and copies to or from it."""


class _Operators(TorchDispatchMode):
    def __init__(self, counts):
        super().__init__()
        self.counts = counts

    def __torch_dispatch__(self, function, types, args, kwargs):
        result, name = function(*args, **kwargs), function.overloadpacket.__name__
        leaves = tree_leaves((args, kwargs, result))
        on_host = {each.device.type == "cpu" for each in leaves if isinstance(each, torch.Tensor)}
        if False in on_host and not function.is_view:
            self.counts.launches[name] += 1
            if (
                name in READ_BY_THE_HOST
                or (name in ("_to_copy", "copy_") and True in on_host)
                or (name in INDEXING and any(map(_is_mask, args[1])))
                or (name == "repeat_interleave" and kwargs.get("output_size") is None)
            ):
                self.counts.syncs[name] += 1
        return result


def _is_mask(index):
    return index is not None and index.dtype == torch.bool


class _Lists(TorchFunctionMode):
    """`tolist` reaches no operator. A pretend GPU's looks like the CPU's, so all are counted."""

    def __init__(self, counts):
        super().__init__()
        self.counts = counts

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.Tensor.tolist:
            self.counts.syncs["tolist"] += 1
        return function(*args, **kwargs or {})


@contextmanager
def counting():
    counts = Counts()
    with _Lists(counts), _Operators(counts):
        yield counts
