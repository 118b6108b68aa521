"""A default order on six node processes, against the same valuation in one process."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import torch

import fedworth
from benchmarks.measuring import Figure, seconds
from benchmarks.tables import LABEL, split
from benchmarks.trees import threads
from fedworth.federation.coordinator import RemoteJob
from fedworth.tables import infer_schema, read_table
from fedworth_client import Client
from fedworth_client.node.folder import join_pool
from fedworth_server.app import serving

NODES, ROWS, DELAY_SECONDS = 6, 5000, 0.04
START_SECONDS = 120


class Wire:
    """Counts the bytes of the rounds' arrays, and can hold each round back."""

    def __init__(self) -> None:
        self.bytes, self.delay, self._ask = 0, 0.0, RemoteJob.ask

    def ask(self, job: RemoteJob, task: str, requests: dict) -> tuple[dict, dict]:
        time.sleep(self.delay)
        replies, failures = self._ask(job, task, requests)
        messages = [*requests.values(), *replies.values()]
        self.bytes += sum(array.nbytes for message in messages for array in message.values())
        return replies, failures


def write_files(folder: Path, nodes: int) -> tuple[Path, list[Path]]:
    parts, files = split("adult", 0, nodes * ROWS), [folder / f"{n}.csv" for n in range(nodes)]
    parts.validation.to_csv(folder / "validation.csv", index=False)
    for number, file in enumerate(files):
        own = parts.pooled[number::nodes].copy()
        # A node zeroes a level that one row holds, and local files would not.
        for name in own.select_dtypes(exclude="number"):
            own[name] = own[name].where(own[name].map(own[name].value_counts()) > 1)
        own.to_csv(file, index=False)
    return folder / "validation.csv", files


@contextmanager
def selling(nodes: int, device: torch.device) -> Iterator[tuple]:
    """An operator, a buyer and an auditor of the pool `adult`, a validation set, and its files."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        stack.enter_context(patch.dict(os.environ, FEDWORTH_STATE=str(folder / "state")))
        validation, files = write_files(folder, nodes)
        server = stack.enter_context(serving(folder / "home", device=device.type))
        operator = stack.enter_context(Client(server.address, server.home.operator_key()))
        schema = infer_schema(read_table(validation), label=LABEL).to_json()
        operator.create_pool("adult", schema, challenges=0)
        for file in files:
            node = join_pool(file.with_suffix(""), operator.invite("adult", file.stem).code, file)
            command = [
                Path(sys.executable).with_name("fedworth"),
                "node",
                "run",
                "--threads",
                "1",
                "--home",
                node.path,
            ]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.terminate)
        deadline = time.monotonic() + START_SECONDS
        while operator.pool("adult").online < nodes:
            assert time.monotonic() < deadline, "The nodes did not come online."
            time.sleep(0.1)
        buyer = stack.enter_context(Client(server.address, operator.create_buyer("buyer").key))
        operator.deposit("buyer", 10_000_000)
        auditor = stack.enter_context(
            Client(server.address, operator.create_auditor("auditor").key)
        )
        yield operator, buyer, auditor, validation, files


def measure(device: torch.device) -> Iterator[Figure]:
    wire, results = Wire(), []
    counted = patch.object(RemoteJob, "ask", lambda *given: wire.ask(*given))
    with counted, selling(NODES, device) as (_, buyer, _, validation, files):
        asked = {"label": LABEL, "validation": validation, "device": device.type}
        with threads(2):
            alone = seconds(lambda: results.append(fedworth.value(files, **asked)), repeats=2)

        def order() -> None:
            wire.bytes = 0
            results.append(buyer.wait(buyer.submit("adult", validation, budget=100_000).id))

        taken = seconds(order, repeats=2)
        bought = buyer.result(results[-1].id)
        values = {share.name: share.value for share in bought.values}
        np.testing.assert_allclose(
            [values[file.stem] for file in files], results[0].values, atol=1e-11
        )
        work = f"seconds for {NODES} nodes of {ROWS:,} rows, with the same values"
        moved = f"{bought.summary['rounds']:,} rounds, {wire.bytes / 1e6:,.0f} MB"
        yield Figure(
            work, f"{taken:.1f} ({moved})", f"in one process: {alone:.1f}", taken / alone, most=3
        )
        wire.delay = DELAY_SECONDS
        slow = seconds(order, repeats=1)
        yield Figure(
            "the same, 40 ms later each round", f"{slow:.1f}", f"without: {taken:.1f}", slow / taken
        )
