"""A game whose sites are node processes, reached over the marketplace's own transport."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic, sleep

import numpy as np
import torch
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from benchmarks.workloads import Workload
from fedworth.engine import Settings
from fedworth.engine.scoring.game import TrainingGame
from fedworth.federation.coordinator import RemoteJob
from fedworth.federation.hub import Hub
from fedworth.federation.link import serve_fleet
from fedworth.federation.participant import site_app
from fedworth.federation.wire import MESSAGE_BYTES
from fedworth.learning import Cohort, Data, Holding
from fedworth_server.home.folder import open_home
from fedworth_server.listening import bind, listening

START_SECONDS = 120.0
DEFAULTS = Settings.from_json({})


@dataclass(frozen=True)
class Fleet:
    game: TrainingGame
    cohort: Cohort
    processes: list[BaseProcess]


@contextmanager
def running_fleet(workload: Workload, owners: np.ndarray, device: torch.device) -> Iterator[Fleet]:
    """A process on the CPU for each owner, dialling this one over TLS until the block ends."""
    keys = [ec.generate_private_key(ec.SECP256R1()) for _ in range(owners.max() + 1)]
    public_keys = [_public_pem(key) for key in keys]
    # The launcher imports PyTorch once for all nodes, and has no threads that a fork would lose.
    launcher = multiprocessing.get_context("forkserver")
    launcher.set_forkserver_preload([__name__])
    with ExitStack() as stack:
        hub = Hub(public_keys.__contains__)
        line = stack.enter_context(_serving(hub))
        processes: list[BaseProcess] = []
        for owner, key in enumerate(keys):
            rows = workload.x[owners == owner], workload.y[owners == owner], workload.classes
            arguments = (*rows, *line, key.private_numbers().private_value)
            processes.append(launcher.Process(target=_run_node, args=arguments, daemon=True))
            processes[-1].start()
            stack.callback(processes[-1].join)
            stack.callback(processes[-1].kill)

        nodes = _wait_for(hub, public_keys)
        job = stack.enter_context(closing(RemoteJob(hub.send_and_receive, "benchmark")))
        _, refusals = job.offer(nodes, {})
        assert not refusals, refusals
        counts = np.bincount(owners).tolist()
        holdings = [Holding(f"Node {n}", (n,), (count,)) for n, count in enumerate(counts)]
        exchange = job.exchange(nodes, [holding.name for holding in holdings])
        cohort = Cohort(holdings, exchange, device, MESSAGE_BYTES)
        held = (
            torch.tensor(a, device=device) for a in (workload.validation_x, workload.validation_y)
        )
        game = TrainingGame(DEFAULTS, cohort, Data(*held, workload.classes), seed=0)
        yield Fleet(game, cohort, processes)


@contextmanager
def _serving(hub: Hub) -> Iterator[tuple[str, str]]:
    """Gives the address, and the certificate that nodes trust."""
    with (
        TemporaryDirectory() as folder,
        closing(open_home(Path(folder) / "home")) as home,
        bind("127.0.0.1", 0) as bound,
        listening(hub.app, bound, (home.certificate_file, home.certificate_key_file)),
        closing(hub),
    ):
        yield f"127.0.0.1:{bound.getsockname()[1]}", home.ca_file.read_text()


def _public_pem(key: ec.EllipticCurvePrivateKey) -> str:
    return key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


def _wait_for(hub: Hub, public_keys: list[str]) -> list[int]:
    deadline = monotonic() + START_SECONDS
    while len(online := hub.online()) < len(public_keys):
        if monotonic() > deadline:
            raise TimeoutError(f"Only {len(online)} of {len(public_keys)} nodes connected.")
        sleep(0.05)
    return [online[key] for key in public_keys]


def _run_node(
    x: np.ndarray, y: np.ndarray, classes: int, address: str, authority: str, secret: int
) -> None:
    # Ctrl-C reaches the whole process group, and the parent does the clearing up.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
    data = Data(torch.tensor(x), torch.tensor(y), classes)
    site = DEFAULTS.model.site(data, torch.zeros_like(data.targets))
    app = site_app(lambda _: (site, {}), torch.device("cpu"))
    key = ec.derive_private_key(secret, ec.SECP256R1())
    serve_fleet(app, address, authority, key, threading.Event())


def exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
