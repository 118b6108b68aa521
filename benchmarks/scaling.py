"""What ten times the rows, or ten times the trainings, cost in time."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from sklearn.datasets import make_classification

import fedworth
from benchmarks.measuring import Figure, seconds
from benchmarks.workloads import Workload

ROWS, COLUMNS, TRAININGS = 5000, 20, 1000


def tenfold(work: str, small: Callable[[], object], large: Callable[[], object]) -> Figure:
    # In turns, so that a slow spell of the machine falls on both sizes.
    before, after = np.min([[seconds(run, 1) for run in (small, large)] for _ in range(3)], axis=0)
    return Figure(work, f"{after:.3g}", f"a tenth: {before:.3g}", after / before, most=12)


def write_table(folder: Path, rows: int, owners: int) -> Path:
    """The first `rows` of one synthetic table, dealt to the owners in turn."""
    x, y = make_classification(10 * ROWS, COLUMNS, n_informative=10, random_state=0)
    table = np.c_[x, y, np.arange(len(y)) % owners][:rows]
    header = ",".join([*(f"x{number}" for number in range(COLUMNS)), "label", "owner"])
    np.savetxt(path := folder / f"{rows}.csv", table, "%.5g", ",", header=header, comments="")
    return path


def more_rows(owners: int, device: torch.device) -> Figure:
    value = partial(fedworth.value, label="label", owner="owner", device=device.type)
    # Both sizes must train equally many models, so neither may stop early.
    value = partial(value, model="logistic", encoding="utf-8", max_trainings=TRAININGS, precision=0)
    with TemporaryDirectory() as folder:
        paths = [write_table(Path(folder), rows, owners) for rows in (ROWS, 10 * ROWS)]
        work = f"seconds for {10 * ROWS:,} rows, {owners} owners"
        return tenfold(work, *(partial(value, path) for path in paths))


def more_trainings(name: str, trainings: int, device: torch.device) -> Figure:
    run = partial(fedworth.estimate, Workload.of(name).game(device), 100, "delta")
    work = f"seconds for {10 * trainings:,} trainings, {name}"
    return tenfold(work, *(partial(run, max_trainings=n) for n in (trainings, 10 * trainings)))


def measure(device: torch.device) -> Iterator[Figure]:
    yield more_rows(10, device)
    yield more_rows(100, device)
    yield more_trainings("breast cancer", 2000, device)
    yield more_trainings("breast cancer", 20_000, device)
    yield more_trainings("digits", 2000, device)
