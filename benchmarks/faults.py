"""`python -m benchmarks.faults`: SIGKILL a real server and its nodes while jobs run.

The seed fixes whom each kill hits, and how many rounds pass before it. The run raises unless every
job ends, the audit passes, no cent is lost, and jobs with all contributors have undisturbed values.
Every job has a challenge and asks, and some train trees. The last of each kind is replayed.
"""

import argparse
import logging
import multiprocessing
import os
import random
import re
import signal
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import numpy as np
from sklearn.datasets import load_breast_cancer

from benchmarks.nodes import exit_with_parent
from fedworth.errors import FedworthError
from fedworth.federation import link
from fedworth.tables import infer_schema, table_from
from fedworth_client import Client
from fedworth_client.node.folder import join_pool, open_node
from fedworth_client.node.policy import Policy, write_policy
from fedworth_client.node.service import run_node
from fedworth_marketplace import audit
from fedworth_marketplace.valuations import leases
from fedworth_server.app import serving
from fedworth_server.home.folder import open_home
from fedworth_server.replay.checking import replay

NODES, OPEN_JOBS = 5, 3
MAX_ROUNDS = 40
"""Between two kills. Unlike seconds, rounds let jobs get as far on a slow machine."""
FUNDS, BUDGET = 10**9, 100_003
ASKS = (Decimal(1), Decimal(300))
"""Of the first nodes. The second is over an equal share, so most jobs leave its owner out."""
CHALLENGES = 3
TOLERANCE = 2e-5
LEASE_SECONDS = 1.0
"""In place of the server's own, for which every restart would wait."""
REDIAL_SECONDS = 0.2
"""In place of a node's longest pause."""
PATIENCE_SECONDS, POLL_SECONDS = 300, 0.1
PRELOADED = [
    "benchmarks.nodes",
    "benchmarks.warming",
    "fedworth_server.app",
    "fedworth_client.node.service",
]
ORDERS: list[dict[str, Any]] = [
    {"method": "shapley"},
    {"method": "classwise", "max_trainings": 300, "precision": 1e-4},
    {"model": {"name": "mlp", "hidden": 8}},
    {"model": "ridge"},
    {"model": {"name": "trees", "trees": 10, "depth": 3}},
]


@dataclass(frozen=True)
class Figures:
    server_kills: int
    node_kills: int
    kills_during_jobs: int
    endings: Counter[str]
    """Settled with `all` contributors, after a `drop`, or with one `offline`; or `refunded`."""
    with_trees: int
    left_out: int
    """How many settled jobs trained trees, and how many left someone out for its ask."""
    replayed: int
    largest_difference: float
    """Between a value and its undisturbed one."""
    moved_cents: int
    """The largest such difference of a payout."""
    seconds: float


class Victim:
    """A process that can be killed and started again."""

    def __init__(self, target: Callable[..., None], *arguments: object) -> None:
        # The launcher imports PyTorch once for all, and has no threads that a fork would lose.
        self._launcher = multiprocessing.get_context("forkserver")
        self._launcher.set_forkserver_preload(PRELOADED)
        self._call = {"target": _child, "args": (target, *arguments), "daemon": True}
        self.start()

    def start(self) -> None:
        self._process = self._launcher.Process(**self._call)
        self._process.start()

    def close(self) -> None:
        self._process.kill()
        self._process.join()

    def kill(self) -> None:
        assert self._process.is_alive(), f"A process ended by itself: {self._process.exitcode}."
        self.close()


@dataclass(frozen=True)
class Stage:
    server: Victim
    nodes: list[Victim]
    operator: Client
    buyer: Client
    validation: Path
    metrics: httpx.Client
    states: dict[str, str] = field(default_factory=dict)

    def rounds(self) -> float:
        """Since the server's start."""
        found = re.search(r"^fedworth_rounds_total (.+)$", self.metrics.get("/metrics").text, re.M)
        assert found, "The server's metrics do not count rounds."
        return float(found[1])

    def order(self, kind: int) -> str:
        placed = self.buyer.submit(
            "pool", self.validation, budget=BUDGET, settings=ORDERS[kind], seed=kind
        )
        self.states[placed.id] = placed.state
        return placed.id

    def open_jobs(self) -> list[str]:
        """Their states."""
        for job in list(self.states):
            self.states[job] = (found := self.buyer.valuation(job)).state
            if found.ended_at:
                del self.states[job]
        return list(self.states.values())

    def shares(self, job: str) -> np.ndarray:
        """`[contributors, 2]`: value and payout."""
        return np.array([(share.value, share.payout) for share in self.buyer.result(job).values])


def fault_run(folder: Path, database: str | None, kills: int, seed: int, outage: bool) -> Figures:
    """With `outage`, one node stays away past the deadline."""
    draw, started, hits = random.Random(seed), time.monotonic(), Counter[str]()
    with _stage(folder, database) as stage:
        references = [stage.order(kind) for kind in range(len(ORDERS))]
        _until(lambda: not stage.open_jobs())
        undisturbed, kinds = [stage.shares(job) for job in references], {}

        def has_worked_until(rounds: float) -> bool:
            for _ in range(OPEN_JOBS - len(stage.open_jobs())):
                kind = len(kinds) % len(ORDERS)
                kinds[stage.order(kind)] = kind
            return stage.rounds() >= rounds

        for number in range(kills):
            _until(partial(has_worked_until, stage.rounds() + draw.randrange(MAX_ROUNDS)))
            hits["during"] += "running" in stage.open_jobs()
            away = outage and number == kills // 2
            victim = draw.choice(stage.nodes if away or draw.random() < 0.5 else [stage.server])
            hits["server" if victim is stage.server else "node"] += 1
            victim.kill()
            _until(lambda: not stage.open_jobs()) if away else time.sleep(draw.uniform(0, 0.3))
            victim.start()
            _until(stage.rounds)
        _until(lambda: not stage.open_jobs())

        endings, differences = Counter[str](), [np.zeros(2)]
        last: dict[int, str] = {}
        for job, kind in kinds.items():
            endings[ending := _ending(stage.buyer.valuation(job))] += 1
            if ending != "refunded":
                last[kind], result = job, stage.buyer.result(job)
                hits["trees"] += result.summary["model"]["name"] == "trees"
                hits["left out"] += _is_someone_left_out(result)
            if ending == "all":
                differences.append(np.abs(stage.shares(job) - undisturbed[kind]).max(0))
        with Client(
            str(stage.metrics.base_url), stage.operator.create_auditor("auditor").key
        ) as auditor:
            for job in last.values():
                auditor.transcript(job, folder / f"{job}.transcript")
        left = stage.buyer.account().balance
        earned = sum(account.balance for account in stage.operator.contributors())

    value, cents = np.max(differences, axis=0)
    assert value <= TOLERANCE, f"A value is {value} off that of an undisturbed run."
    settled = len(references) + endings.total() - endings["refunded"]
    _check_books(folder, database, settled, left, earned)
    seconds = time.monotonic() - started
    return Figures(
        hits["server"],
        hits["node"],
        hits["during"],
        endings,
        hits["trees"],
        hits["left out"],
        len(last),
        float(value),
        int(cents),
        seconds,
    )


def _ending(job: Any) -> str:
    if job.state == "refunded":
        assert "The server died" in job.reason, f"No kill explains this refund: {job.reason}"
        return "refunded"
    reasons = [refusal.reason for refusal in job.refusals]
    assert all("away" in each or "offline" in each for each in reasons), reasons
    return "all" if not reasons else "drop" if "Dropped" in " ".join(reasons) else "offline"


def _is_someone_left_out(result: Any) -> bool:
    """Raises if anyone is paid less than its ask."""
    for number, ask in enumerate(ASKS):
        paid = [share.payout for share in result.values if share.name == f"c{number}"]
        assert not any(0 < each < 100 * ask for each in paid), f"{paid} is under an ask of {ask}."
    return any("under their asks" in warning for warning in result.summary["warnings"])


def _check_books(folder: Path, database: str | None, settled: int, left: int, earned: int) -> None:
    with closing(open_home(folder / "home", database=database)) as home:
        engine, key = home.market.engine, home.market.verifier_key
        audit.export(engine, folder / "export")
        reports = audit.verify(folder / "export", key), audit.verify_live(engine, key)
    for transcript in folder.glob("*.transcript"):
        assert replay(folder / "export", key, transcript).challenged == CHALLENGES
    fees = settled * (BUDGET * 250 // 10_000)
    assert (left, earned) == (FUNDS - settled * BUDGET, settled * BUDGET - fees)
    for report in reports:
        assert (report.settled, report.open, report.balances["fees"]) == (settled, 0, fees)


@contextmanager
def _stage(folder: Path, database: str | None) -> Iterator[Stage]:
    frame = load_breast_cancer(as_frame=True).frame.sample(frac=1, random_state=0)
    frame[450:].to_csv(folder / "validation.csv", index=False)
    with closing(open_home(folder / "home", database=database)) as home:
        operator_key = home.operator_key()
    port, fleet_port = _quiet_ports()
    address = f"http://127.0.0.1:{port}"
    with ExitStack() as stack:
        server = stack.enter_context(
            closing(Victim(_serve, folder / "home", database, port, fleet_port))
        )
        operator = stack.enter_context(Client(address, operator_key))
        _until(operator.pools)
        schema = infer_schema(table_from(frame, name="all"), label="target").to_json()
        operator.create_pool(
            "pool",
            schema,
            buyers_choose_seed=True,
            fee_basis_points=250,
            absence_seconds=10,
            default_model="logistic",
            challenges=CHALLENGES,
            default_ask=1,
        )
        key = operator.create_buyer("buyer").key
        operator.deposit("buyer", FUNDS)
        nodes = []
        for number in range(NODES):
            frame[:450][number::NODES].to_csv(data := folder / f"{number}.csv", index=False)
            join_pool(folder / f"node-{number}", operator.invite("pool", f"c{number}").code, data)
            ask = ASKS[number] if number < len(ASKS) else None
            write_policy(folder / f"node-{number}", Policy(ask=ask))
            nodes.append(stack.enter_context(closing(Victim(_node, folder / f"node-{number}"))))
        _until(lambda: all(node.state == "online" for node in operator.nodes()))
        buyer = stack.enter_context(Client(address, key))
        bearer = {"Authorization": f"Bearer {operator_key}"}
        metrics = stack.enter_context(httpx.Client(base_url=address, headers=bearer, timeout=60))
        yield Stage(server, nodes, operator, buyer, folder / "validation.csv", metrics)


def _quiet_ports() -> list[int]:
    """Below those that the system hands out, one of which could be taken between two lives."""
    ports: list[int] = []
    while len(ports) < 2:
        with (
            suppress(OSError),
            socket.create_server(("127.0.0.1", port := random.randrange(20_000, 32_000))),
        ):
            ports = list({*ports, port})
    return ports


def _until(condition: Callable[[], object]) -> None:
    """Wait until it neither raises nor is False."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(FedworthError, httpx.TransportError):
            if condition() is not False:
                return
        time.sleep(POLL_SECONDS)
    raise TimeoutError(f"Still waiting after {PATIENCE_SECONDS} seconds.")


def _child(target: Callable[..., None], *arguments: object) -> None:
    # Ctrl-C reaches the whole process group, and the parent does the clearing up.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
    logging.getLogger().setLevel(logging.ERROR)
    # Nodes rightly complain whenever the server is killed under them.
    logging.getLogger("fedworth_client").setLevel(logging.CRITICAL)
    target(*arguments)


def _serve(home: Path, database: str | None, port: int, fleet_port: int) -> None:
    leases.LEASE_SECONDS = LEASE_SECONDS
    with serving(home, port=port, fleet_port=fleet_port, database=database, device="cpu"):
        threading.Event().wait()


def _node(folder: Path) -> None:
    link.MAX_PAUSE_SECONDS = REDIAL_SECONDS
    run_node(open_node(folder), "cpu", threads=1)


def main() -> None:
    from tests.support.databases import postgres_programs, postgres_server

    kinds = ["sqlite", "postgresql"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.faults")
    parser.add_argument("--database", choices=kinds, help="by default, one after the other")
    parser.add_argument("--kills", type=int, default=200, help="on each; 200 by default")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for kind in [arguments.database] if arguments.database else kinds:
        with ExitStack() as stack:
            folder, database = Path(stack.enter_context(TemporaryDirectory())), None
            os.environ.update(OMP_NUM_THREADS="1", FEDWORTH_STATE=str(folder / "state"))
            if kind == "postgresql":
                if (programs := postgres_programs()) is None:
                    parser.error("PostgreSQL's server is not installed. Use --database sqlite.")
                database = stack.enter_context(postgres_server(programs))()
            found = fault_run(folder, database, arguments.kills, arguments.seed, outage=True)
        print(
            f"{kind}: killed the server {found.server_kills} times and a node {found.node_kills} "
            f"times in {found.seconds:.0f} s, {found.kills_during_jobs} of them during a job.\n"
            f"  All {found.endings.total()} jobs ended: {found.endings['all']} settled with all "
            f"contributors, {found.endings['drop']} after a drop and {found.endings['offline']} "
            f"with one offline; {found.endings['refunded']} were refunded.\n"
            f"  Of those settled, {found.with_trees} trained trees and {found.left_out} left a "
            f"contributor out for its ask. {found.replayed} challenges were replayed.\n"
            "  The audit passed, and no cent is lost. Against undisturbed runs, values moved by "
            f"at most {found.largest_difference:.1g} and payouts by {found.moved_cents} cents.",
            flush=True,
        )


if __name__ == "__main__":
    main()
