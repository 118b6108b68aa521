"""The peak resident memory of valuations with default settings, each in a new process."""

import multiprocessing
import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import torch
from sklearn.datasets import load_breast_cancer

import fedworth
from benchmarks.measuring import Figure, UnavailableError, shared_file
from benchmarks.workloads import Workload
from fedworth.engine.local.sources import gather
from fedworth.tables import Encoding, read_table

CONTRIBUTORS = 100
Peaks = dict[str, float]


def peak_gigabytes(process: int | None = None) -> float:
    """Not from `getrusage`, where a new process starts at its parent's peak."""
    status = Path(f"/proc/{process or os.getpid()}/status")
    if not status.exists():
        raise UnavailableError("needs Linux, to read a process's peak memory")
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", status.read_text())
    return int(kibibytes) * 1024 / 1e9


def adult() -> dict[str, list[str]]:
    """Its rows are dealt to the contributors in turn."""
    table = read_table(shared_file("data/adult.csv.gz"))
    columns = {name: list(table.optional_texts(name)) for name in table.columns}
    return columns | {"owner": [str(row % CONTRIBUTORS) for row in range(len(table))]}


def rows_as_players(device: torch.device) -> Peaks:
    x, y = load_breast_cancer(return_X_y=True)
    columns = {f"x{number}": column for number, column in enumerate(x.T)} | {"label": y}
    result = fedworth.value(columns, label="label", model="logistic", device=device.type)
    return {f"breast cancer, {len(result.players)} rows as players": peak_gigabytes()}


def adult_locally(device: torch.device) -> Peaks:
    fedworth.value(adult(), label="income", owner="owner", model="logistic", device=device.type)
    return {f"adult, {CONTRIBUTORS} contributors, one process": peak_gigabytes()}


def adult_on_nodes(device: torch.device) -> Peaks:
    # Imported late, so that the other cases run without Flower and are not charged for it.
    from benchmarks.nodes import running_fleet

    as_value_does = {"ignore": (), "header": True, "regression": False, "seed": 0}
    pooled = gather([adult()], None, label="income", owner="owner", **as_value_does)
    encoding = Encoding.fit(pooled.schema, pooled.validation, standardise=True)
    parts = (*pooled.parts, pooled.validation)
    workload = Workload(*(f(rows) for rows in parts for f in (encoding.features, encoding.targets)))
    with running_fleet(workload, pooled.owners, device) as fleet:
        fedworth.estimate(fleet.game, CONTRIBUTORS)
        return {
            f"adult, {CONTRIBUTORS} nodes, the coordinator": peak_gigabytes(),
            "the same, the largest node": max(peak_gigabytes(p.pid) for p in fleet.processes),
        }


def in_new_process(case: Callable[[], Peaks]) -> Peaks:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(case).result()


def measure(device: torch.device) -> Iterator[Figure]:
    for case in (rows_as_players, adult_locally, adult_on_nodes):
        for work, peak in in_new_process(partial(case, device)).items():
            yield Figure(f"peak GB, {work}", "", "", peak, most=2)
