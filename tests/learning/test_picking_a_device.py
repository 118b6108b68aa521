"""A GPU that PyTorch calls available is tried before it is used. The CPU stands in for it."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest
import torch

from fedworth import InputError
from fedworth.learning import devices, pick_device
from tests.support.elsewhere import failing_gpu, pretend_gpu, stand_in_gpu

NO_KERNELS = "CUDA error: no kernel image is available for execution on the device"


def test_a_gpu_that_works_is_taken_without_a_note():
    notes = []
    with stand_in_gpu() as gpu:
        assert pick_device("auto", notes.append) is pick_device("cuda") is gpu
    assert not notes


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (RuntimeError(f"{NO_KERNELS}\nFor debugging consider …"), f"{NO_KERNELS}. Install a build"),
        (torch.cuda.DeferredCudaCallError("CUDA call failed lazily"), "failed lazily"),
        (torch.OutOfMemoryError("CUDA out of memory."), "Its memory is full"),
        (RuntimeError("CUBLAS_STATUS_ALLOC_FAILED when calling"), "Its memory is full"),
    ],
)
def test_auto_falls_back_with_a_note_and_cuda_is_refused(error, cause, caplog):
    with failing_gpu(error):
        assert pick_device("auto").type == "cpu"
        with pytest.raises(InputError, match=f"`cuda` was asked for.*{cause}"):
            pick_device("cuda")
        assert pick_device("cpu").type == "cpu"
    (note,) = caplog.messages
    assert note.startswith("The CPU is used")
    assert cause in note


@pytest.mark.parametrize(
    ("error", "tried_again"), [(torch.OutOfMemoryError(), True), (RuntimeError(NO_KERNELS), False)]
)
def test_only_a_gpu_that_was_full_is_tried_again(error, tried_again):
    with stand_in_gpu() as gpu:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(torch.linalg, "cholesky", Mock(side_effect=error))
            assert pick_device() is not gpu
        assert (pick_device() is gpu) == tried_again


def test_a_gpu_that_rounds_to_tf32_all_the_same_is_not_used(monkeypatch):
    def in_tf32(*factors):
        return torch.mm(*((each.view(torch.int32) & -(2**13)).view(each.dtype) for each in factors))

    monkeypatch.setattr(torch.Tensor, "__matmul__", in_tf32)
    with stand_in_gpu(), pytest.raises(InputError, match="Unset NVIDIA_TF32_OVERRIDE"):
        pick_device("cuda")


def test_threads_wait_for_one_first_call_of_linear_algebra(monkeypatch):
    events, together = [], threading.Barrier(4)

    def load(matrix):
        events.append("loading")
        time.sleep(0.05)
        events.append("loaded")

    def pick(_):
        together.wait()
        pick_device("cuda")
        events.append("picked")

    monkeypatch.setattr(torch.linalg, "cholesky", load)
    with stand_in_gpu(), ThreadPoolExecutor(4) as pool:
        list(pool.map(pick, range(4)))
    assert events == ["loading", "loaded", *["picked"] * 4]


@pytest.mark.parametrize(
    ("free", "working", "batch"),
    [(79 * 2**30, 2**28, 2**31), (5 * 2**30, 2**27, 2**27), (0, 2**21, 2**21)],
)
def test_batches_follow_the_free_memory(free, working, batch):
    with pretend_gpu(free) as device:
        assert (devices.working_bytes(device), devices.batch_bytes(device)) == (working, batch)


def test_memory_that_pytorch_keeps_for_reuse_counts_as_free():
    with pretend_gpu(free=0) as device, pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.cuda, "memory_reserved", lambda _: 8 * 2**30)
        patch.setattr(torch.cuda, "memory_allocated", lambda _: 5 * 2**30)
        assert devices.batch_bytes(device) == 2**31 // 32


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_real_gpu_passes_its_trial_and_holds_a_batch():
    device = pick_device("auto", pytest.fail)
    assert torch.zeros(16 * devices.batch_bytes(device), dtype=torch.uint8, device=device).is_cuda
