"""fedworth computes in full float32, and leaves the caller's settings as it found them."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from flwr.app import Context, RecordDict

import fedworth
from fedworth.federation.participant import guarded
from fedworth.learning import full_precision, precision

backends = torch.backends
PINNED = ["ieee"] * 6 + ["highest", False, False]


def state():
    found = [operator.fp32_precision for operator in precision._OPERATORS]
    for switch in (
        torch.get_float32_matmul_precision,
        lambda: backends.cuda.matmul.allow_tf32,
        lambda: backends.cudnn.allow_tf32,
    ):
        try:
            found.append(switch())
        except RuntimeError:
            found.append("raises")
    return found


@pytest.fixture(autouse=True)
def defaults(monkeypatch):
    """PyTorch's own settings, even while another test's server holds them pinned."""
    restore = precision._pin()
    monkeypatch.setattr(precision, "_PIN", precision._Pin())
    for operator in precision._OPERATORS:
        operator.fp32_precision = "none"
    backends.cudnn.allow_tf32 = True
    yield
    backends.fp32_precision = "none"
    restore()


CALLERS = {
    "nothing": lambda: None,
    "high": lambda: torch.set_float32_matmul_precision("high"),
    "medium": lambda: torch.set_float32_matmul_precision("medium"),
    "the old switch": lambda: setattr(backends.cuda.matmul, "allow_tf32", True),
    "cuDNN off": lambda: setattr(backends.cudnn, "allow_tf32", False),
    "everything": lambda: setattr(backends, "fp32_precision", "tf32"),
    "one operator": lambda: setattr(backends.cuda.matmul, "fp32_precision", "tf32"),
    "convolutions": lambda: setattr(backends.cudnn.conv, "fp32_precision", "ieee"),
}


@pytest.mark.parametrize("caller", CALLERS)
def test_whatever_the_caller_set_is_overruled_and_put_back(caller):
    CALLERS[caller]()
    before = state()
    with pytest.raises(KeyboardInterrupt), full_precision():  # noqa: PT012
        assert state() == PINNED != before
        raise KeyboardInterrupt
    assert state() == before


def test_an_operator_goes_on_following_the_callers_general_setting():
    backends.fp32_precision = "tf32"
    with full_precision():
        pass
    backends.fp32_precision = "ieee"
    assert backends.cuda.matmul.fp32_precision == "ieee"


def test_the_first_thread_to_finish_does_not_unpin_another():
    torch.set_float32_matmul_precision("high")
    before, inside, finish = state(), threading.Event(), threading.Event()

    @full_precision()
    def first():
        inside.set()
        finish.wait()

    thread = threading.Thread(target=first)
    thread.start()
    inside.wait()
    with full_precision():
        finish.set()
        thread.join()
        assert state() == PINNED
    assert state() == before


def test_the_environment_is_overruled():
    code = """
import torch
from fedworth.learning import full_precision
def say(): print(torch.backends.cuda.matmul.fp32_precision, torch.backends.cudnn.allow_tf32)
say(), full_precision()(say)(), say()
"""
    environment = os.environ | {"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "1"}
    said = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert said.splitlines() == ["tf32 True", "ieee False", "tf32 True"]


def test_a_local_valuation_runs_in_full_precision():
    torch.set_float32_matmul_precision("high")
    before, seen = state(), []
    rows = {"x": np.random.default_rng(0).normal(size=(60, 2)), "y": np.arange(60) % 2}
    watch = {"on_progress": lambda _: seen.append(state())}
    fedworth.value(rows, label="y", owner=np.arange(60) % 3, model="logistic", **watch)
    assert (seen[-1], state()) == (PINNED, before)


def test_a_node_answers_in_full_precision():
    torch.set_float32_matmul_precision("high")
    context = Context(1, 1, {}, RecordDict(), {})
    assert guarded(None, context, lambda *_: state()) == PINNED


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_gpus_products_keep_every_bit():
    torch.set_float32_matmul_precision("high")
    numbers = torch.randn(512, 512, device="cuda")
    with torch.autocast("cuda"), full_precision():
        assert (numbers @ torch.eye(512, device="cuda")).equal(numbers)
