"""A pretend GPU. Its tensors compute on the CPU, but refuse CPU tensors as CUDA's do."""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from fedworth.learning import devices

DEVICE = torch.device("meta")
CPU = torch.device("cpu")
aten = torch.ops.aten
TAKE_CPU_INDICES = (aten.index.Tensor, aten.index_put_.default, aten.index_put.default)


class Elsewhere(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, real):
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, real.shape, real.stride(), real.storage_offset(), dtype=real.dtype, device=DEVICE
        )
        tensor.real_tensor = real
        return tensor

    def tolist(self):
        return self.real_tensor.tolist()

    @classmethod
    def __torch_dispatch__(cls, function, types, args, kwargs):
        raise RuntimeError("A tensor outlived `pretend_gpu`.")


class _Operations(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args, kwargs):
        checked = (args[0], *args[2:]) if function in TAKE_CPU_INDICES else args
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        away = any(isinstance(each, Elsewhere) for each in tensors)
        if away and function is not aten.copy_.default:
            for each in tree_leaves((checked, kwargs)):
                if type(each) is torch.Tensor and each.dim():
                    raise RuntimeError(f"{function} got a stray CPU tensor {list(each.shape)}.")
        if kwargs.get("device") is not None:
            away, kwargs = kwargs["device"] == DEVICE, kwargs | {"device": CPU}
        args, kwargs = tree_map_only(Elsewhere, lambda each: each.real_tensor, (args, kwargs))
        result = function(*args, **kwargs)
        if function._schema.is_mutable and torch.Tag.inplace_view not in function.tags:
            return tensors[0]
        return tree_map_only(torch.Tensor, Elsewhere, result) if away else result


class _Literals(TorchFunctionMode):
    """Given the meta device, these would drop their numbers before any operation sees them."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function in (torch.tensor, torch.as_tensor) and kwargs.get("device") == DEVICE:
            return function(*args, **kwargs | {"device": CPU}).to(DEVICE)
        if function is torch.Tensor.__setitem__ and isinstance(args[2], int | float):
            args = (*args[:2], torch.tensor(args[2], dtype=args[0].dtype))
        return function(*args, **kwargs)


@contextmanager
def pretend_gpu(free=2**35):
    """`free` is how many bytes it says that it has."""
    devices._free_bytes_at.cache_clear()
    memory = patch.multiple(
        torch.cuda,
        mem_get_info=lambda _: (free, 2**37),
        memory_reserved=lambda _: 0,
        memory_allocated=lambda _: 0,
    )
    with memory, _Literals(), _Operations():
        yield DEVICE


@contextmanager
def stand_in_gpu():
    """PyTorch reports a GPU, and `pick_device` tries the CPU in its place."""
    devices._try_gpu.cache_clear()
    try:
        with (
            patch.object(torch.cuda, "is_available", lambda: True),
            patch.object(devices, "GPU", torch.device("cpu", 0)) as gpu,
        ):
            yield gpu
    finally:
        devices._try_gpu.cache_clear()


@contextmanager
def failing_gpu(error):
    """PyTorch reports a GPU, on which making a tensor raises `error`."""
    full = torch.full

    def failing(*args, **kwargs):
        if kwargs.get("device") is gpu:
            raise error
        return full(*args, **kwargs)

    with stand_in_gpu() as gpu, patch.object(torch, "full", failing):
        yield
