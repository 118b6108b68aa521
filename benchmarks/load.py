"""A real server under load: round time, API latency and memory, and memory over many jobs.

Nodes are forked from one launcher, so they share its libraries' pages. All of them, the server and
the clients run on this machine.
"""

import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import httpx
import numpy as np
import psutil
import torch
from prometheus_client.parser import text_string_to_metric_families
from sklearn.datasets import load_breast_cancer

from benchmarks.measuring import Figure
from benchmarks.memory import peak_gigabytes
from benchmarks.nodes import exit_with_parent
from fedworth.tables import infer_schema, table_from
from fedworth_client import Client
from fedworth_client.node.folder import join_pool
from fedworth_client.node.service import run_node

NODES, QUEUED, TRAININGS = 30, 20, 400
FEW_NODES, WARM_UP, JOBS = 3, 20, 100
ROWS, BUDGET = 450, 100_003
IDLE_PROBES, PROBE_SECONDS = 100, 0.05
PATIENCE_SECONDS = 1800
PRELOADED = ["benchmarks.load"]
KINDS: list[dict[str, Any]] = [
    {"method": "shapley"},
    {"model": "ridge"},
    {"model": {"name": "mlp", "hidden": 8, "rounds": 3}},
    {"method": "classwise", "model": "ridge"},
]


@dataclass(frozen=True)
class Stage:
    folder: Path
    server: psutil.Process
    operator: Client
    buyer: Client
    plain: httpx.Client
    """With the operator's key, and none of the SDK's checks of the log."""

    def metrics(self) -> dict[str, float]:
        families = text_string_to_metric_families(
            self.plain.get("/metrics").raise_for_status().text
        )
        return {each.name: each.value for family in families for each in family.samples}

    def order(self, pool: str, orders: list[dict[str, Any]]) -> list[str]:
        validation = self.folder / "validation.csv"
        return [self.buyer.submit(pool, validation, budget=BUDGET, settings=s).id for s in orders]

    def settle(self, jobs: list[str]) -> None:
        """Raises unless each is settled with all contributors."""
        for job in jobs:
            _until(lambda job=job: self.buyer.valuation(job).ended_at)
            ended = self.buyer.valuation(job)
            assert ended.state == "settled", ended.reason
            assert not ended.refusals, ended.refusals

    def probe(self, job: str) -> float:
        """Milliseconds for what a waiting buyer asks, which reads the database."""
        time.sleep(PROBE_SECONDS)
        started = time.perf_counter()
        self.plain.get(f"/v1/valuations/{job}").raise_for_status()
        return 1000 * (time.perf_counter() - started)


def measure(device: torch.device) -> Iterator[Figure]:
    # Each has a new server, since what one part frees would hide the other's growth.
    for part in (_queue, _many_jobs):
        with new_stage(device) as stage:
            yield from part(stage)


def _queue(stage: Stage) -> Iterator[Figure]:
    order = {"max_trainings": TRAININGS, "precision": 0}
    with new_pool(stage, "crowd", NODES) as nodes:
        stage.settle(stage.order("crowd", [order | {"model": "ridge"}]))
        start = stage.metrics()
        stage.settle(first := stage.order("crowd", [order]))
        alone, (job,) = stage.metrics(), first
        idle = [stage.probe(job) for _ in range(IDLE_PROBES)]

        started, busy = time.monotonic(), []
        jobs = stage.order("crowd", [order] * QUEUED)
        for waited_for in jobs:
            while not stage.buyer.valuation(waited_for).ended_at:
                assert time.monotonic() < started + PATIENCE_SECONDS, "The queue does not end."
                busy += [stage.probe(job) for _ in range(5)]
        stage.settle(jobs)
        end, peaks = stage.metrics(), [peak_gigabytes(node.pid) for node in nodes]

    single, shared = _round_ms(start, alone), _round_ms(alone, end)
    yield Figure(
        f"ms a round, {NODES} nodes, {QUEUED} queued valuations of {TRAININGS} trainings",
        f"{shared:,.0f}, with several jobs at work",
        f"one job alone: {single:,.0f}",
        shared / single,
    )
    seconds, one = _seconds(stage, jobs), _seconds(stage, first)
    against = f"{QUEUED} times one job alone: {QUEUED * one:,.0f}"
    yield Figure("seconds for the queue", f"{seconds:,.0f}", against, seconds / (QUEUED * one))
    for name, share in (("median", 50), ("95th percentile", 95)):
        ours, theirs = np.percentile(busy, share), np.percentile(idle, share)
        work = f"ms for a valuation's state under that load, {name}"
        yield Figure(work, f"{ours:.1f}", f"idle: {theirs:.1f}", ours / theirs)
    yield Figure(f"ms for the slowest of those {len(busy):,} requests", "", "", max(busy))
    yield Figure("peak GB, the server", "", "", peak_gigabytes(stage.server.pid), most=2)
    yield Figure("peak GB, the largest node", "", "", max(peaks), most=2)


def _many_jobs(stage: Stage) -> Iterator[Figure]:
    with new_pool(stage, "few", FEW_NODES) as nodes:

        def held_after(count: int) -> np.ndarray:
            """`[2, 3]`: the server's and the nodes' mean MB, open files and threads."""
            for _ in range(count // len(KINDS)):
                stage.settle(stage.order("few", KINDS))
            _until(lambda: not stage.metrics()["fedworth_running_jobs"])
            held = [
                (each.memory_info().rss / 1e6, each.num_fds(), each.num_threads())
                for each in (stage.server, *nodes)
            ]
            return np.array([held[0], np.mean(held[1:], axis=0)])

        before, after = held_after(WARM_UP), held_after(JOBS)
    shown = "{:.0f} MB, {:.0f} files, {:.0f} threads".format
    for whose, then, now in zip(("the server", "a node"), before, after, strict=True):
        work, against = (
            f"memory of {whose} after {JOBS} more jobs",
            f"after {WARM_UP}: {shown(*then)}",
        )
        yield Figure(work, shown(*now), against, now[0] / then[0], most=1.05)


def _round_ms(before: dict[str, float], after: dict[str, float]) -> float:
    seconds, rounds = "fedworth_round_seconds_total", "fedworth_rounds_total"
    return 1000 * (after[seconds] - before[seconds]) / (after[rounds] - before[rounds])


def _seconds(stage: Stage, jobs: list[str]) -> float:
    """From the first order to the last settlement, by the server's clock."""
    ended = [stage.buyer.valuation(job) for job in jobs]
    return (max(each.ended_at for each in ended) - ended[0].created_at).total_seconds()


@contextmanager
def new_stage(device: torch.device, **settings: str) -> Iterator[Stage]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        stack.enter_context(patch.dict(os.environ, FEDWORTH_STATE=str(folder / "state")))
        # The user's own settings could name a real marketplace's database.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("FEDWORTH_")}
        environment |= {"FEDWORTH_STATE": str(folder / "state"), "FEDWORTH_LOG_LEVEL": "error"}
        environment |= settings
        command = [Path(sys.executable).with_name("fedworth"), "serve", "--home", folder / "home"]
        command += ["--port", "0", "--fleet-port", "0", "--device", device.type]
        server = stack.enter_context(
            subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
        )
        stack.callback(server.terminate)
        address = next((line.split()[1] for line in server.stdout if line.startswith("API:")), None)
        assert address, "The server did not start."

        key = (folder / "home" / "operator.key").read_text().strip()
        operator = stack.enter_context(Client(address, key))
        buyer = stack.enter_context(Client(address, operator.create_buyer("buyer").key))
        operator.deposit("buyer", 10**9)
        bearer = {"Authorization": f"Bearer {key}"}
        plain = stack.enter_context(httpx.Client(base_url=address, headers=bearer, timeout=60))
        yield Stage(folder, psutil.Process(server.pid), operator, buyer, plain)


@contextmanager
def new_pool(stage: Stage, name: str, count: int, **rules: Any) -> Iterator[list[psutil.Process]]:
    frame = load_breast_cancer(as_frame=True).frame.sample(frac=1, random_state=0)
    frame[ROWS:].to_csv(stage.folder / "validation.csv", index=False)
    schema = infer_schema(table_from(frame, name="all"), label="target")
    stage.operator.create_pool(name, schema.to_json(), default_model="logistic", **rules)
    # The launcher imports PyTorch once for all, and has no threads that a fork would lose.
    launcher = multiprocessing.get_context("forkserver")
    launcher.set_forkserver_preload(PRELOADED)
    with ExitStack() as stack:
        nodes = []
        for number in range(count):
            frame[:ROWS][number::count].to_csv(data := stage.folder / f"{number}.csv", index=False)
            invitation = stage.operator.invite(name, f"c{number}").code
            arguments = stage.folder / f"node-{number}", invitation, data
            nodes.append(node := launcher.Process(target=_node, args=arguments, daemon=True))
            node.start()
            stack.callback(node.join)
            stack.callback(node.kill)

        def are_online() -> bool:
            assert all(node.is_alive() for node in nodes), "A node ended by itself."
            return stage.metrics()["fedworth_nodes_online"] == count

        _until(are_online)
        yield [psutil.Process(node.pid) for node in nodes]


def _node(folder: Path, invitation: str, data: Path) -> None:
    # Ctrl-C reaches the whole process group, and the parent does the clearing up.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
    logging.getLogger().setLevel(logging.ERROR)
    run_node(join_pool(folder, invitation, data), "cpu", threads=1)


def _until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Still waiting after {PATIENCE_SECONDS} seconds.")
        time.sleep(0.2)
