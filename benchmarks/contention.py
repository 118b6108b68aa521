"""A buyer's order, alone and while another buyer wastes the server's and the nodes' time.

The other orders a network whose first round never ends, cancels it, and orders it again. It also
uploads small files that are costly to read. The limits on refunds and on a job's work are
lifted, since each would stop it.
"""

import gzip
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from statistics import median
from typing import Any

import torch

from benchmarks.load import BUDGET, Stage, new_pool, new_stage
from benchmarks.measuring import Figure
from fedworth_client import ApiError, Client
from fedworth_client.node.policy import Policy, write_policy

NODES, REPEATS = 3, 3
ORDERS: dict[str, dict[str, Any]] = {
    "logistic": {"model": "logistic"},
    "trees": {"model": {"name": "trees", "trees": 30, "depth": 3}},
}
ENDLESS = {"model": {"name": "mlp", "epochs": 1000, "batch_size": 1, "hidden": [512, 512]}}
CANCEL_SECONDS = 3.0
"""After each of its orders. The nodes are at work for most of that time."""
PACKED_MIB = 64


def measure(device: torch.device) -> Iterator[Figure]:
    with (
        new_stage(device, FEDWORTH_MAX_REFUNDS_PER_DAY="1000000") as stage,
        new_pool(stage, "pool", NODES, most_work=0),
    ):
        for home in stage.folder.glob("node-*"):
            write_policy(home, Policy(most_hours=None))

        def medians(repeats: int) -> list[float]:
            return [
                median(_seconds(stage, each) for _ in range(repeats)) for each in ORDERS.values()
            ]

        medians(1)
        alone = medians(REPEATS)
        with _wasting(stage) as done:
            disturbed = medians(REPEATS)
    for name, ours, theirs in zip(ORDERS, disturbed, alone, strict=True):
        work = f"seconds for an order of `{name}` on {NODES} nodes, beside a wasteful buyer"
        yield Figure(work, f"{ours:.2f}", f"alone: {theirs:.2f}", ours / theirs, most=3)
    yield Figure("endless orders that it cancelled meanwhile", "", "", done["_cancel"], least=1)
    yield Figure("costly files that it uploaded", "", "", done["_upload"], least=1)


def _seconds(stage: Stage, settings: dict[str, Any]) -> float:
    """From the start of the upload to the settlement. Server and buyer have one clock."""
    started = time.time()
    stage.settle(jobs := stage.order("pool", [settings]))
    ended_at = stage.buyer.valuation(jobs[0]).ended_at
    return ended_at.timestamp() - started


@contextmanager
def _wasting(stage: Stage) -> Iterator[Counter[str]]:
    """Gives how often each kind of waste was begun."""
    validation, packed = stage.folder / "validation.csv", stage.folder / "packed.csv.gz"
    header = validation.read_bytes().partition(b"\n")[0]
    row = b"1," * header.count(b",") + b"1\n"
    packed.write_bytes(gzip.compress(header + b"\n" + row * ((PACKED_MIB << 20) // len(row)), 1))
    stop, done = threading.Event(), Counter[str]()

    def _cancel(client: Client) -> None:
        job = client.submit("pool", validation, budget=BUDGET, settings=ENDLESS).id
        stop.wait(CANCEL_SECONDS)
        ended = client.cancel(job)
        assert "cancelled" in ended.reason, f"The job was not endless. {ended.reason}"

    def _upload(client: Client) -> None:
        """A quote is read whatever the balance."""
        try:
            client.quote("pool", validation=packed)
        except ApiError as error:
            if error.status != 413:
                raise

    def repeat(waste: Callable[[Client], None], key: str) -> None:
        with Client(str(stage.plain.base_url), key) as client:
            while not stop.is_set():
                done[waste.__name__] += 1
                waste(client)

    # With one account, each order would wait for its own buyer's upload, and spare the nodes.
    keys = [stage.operator.create_buyer(name).key for name in ("wasteful", "penniless")]
    stage.operator.deposit("wasteful", BUDGET)
    with ThreadPoolExecutor() as threads:
        loops = [
            threads.submit(repeat, *each) for each in zip((_cancel, _upload), keys, strict=True)
        ]
        try:
            time.sleep(CANCEL_SECONDS / 2)
            yield done
        finally:
            stop.set()
        for loop in loops:
            loop.result()
