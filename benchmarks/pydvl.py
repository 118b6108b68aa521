"""Training and δ-Shapley against pyDVL, on the same game."""

import json
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.measuring import Figure, UnavailableError, relative_error, seconds
from benchmarks.workloads import Workload, mid_band
from fedworth import Estimate, estimate

WORKER = Path(__file__).resolve().with_name("pydvl_worker.py")
PYTHON = WORKER.parents[1] / ".venv-pydvl" / "bin" / "python"

MODEL = {"l2": 0.1, "tolerance": 1e-6}
BAND = [34, 66]
"""The default band for 100 players."""
OURS, THEIRS = 8000, 500
DRAWS = {"pairs": 1, "permutations": 3}
"""For each of pyDVL's samplers, a player's marginals in a layer."""
BUDGET, TRUE_BUDGET = 5000, 60_000
"""The default for 100 players, and that of the values which errors are measured from."""
SEEDS = 3


def ask_pydvl(workload: Workload, task: str, **arguments: object) -> dict[str, Any]:
    if not PYTHON.exists():
        raise UnavailableError("needs pyDVL's environment, which `make bench` creates")

    def listed(x: np.ndarray, y: np.ndarray) -> list[Any]:
        return [np.c_[x, np.ones(len(x))].tolist(), y.tolist()]

    request = {
        "train": listed(workload.x, workload.y),
        "validation": listed(workload.validation_x, workload.validation_y),
        "model": MODEL | {"classes": workload.classes},
        "task": task,
        "arguments": arguments,
    }
    # Isolated, or this very file would be imported in place of pyDVL.
    done = subprocess.run(
        [PYTHON, "-I", WORKER], input=json.dumps(request), capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(f"pyDVL's side failed:\n{done.stderr}")
    return json.loads(done.stdout)


def assert_same_values(values: np.ndarray, stderr: np.ndarray, truth: Estimate) -> None:
    """Sampling explains the differences, and there is no factor between the two."""
    spread = np.hypot(stderr, truth.stderr)
    misfit = np.linalg.norm(values - truth.values) / np.linalg.norm(spread)
    assert misfit < 1.5, f"pyDVL's values are {misfit:.2f} standard errors from ours"
    along = truth.values / (truth.values @ truth.values)
    factor, doubt = values @ along, np.linalg.norm(spread * along)
    assert abs(factor - 1) < 4 * doubt, f"pyDVL's values are {factor:.3f} ± {doubt:.3f} times ours"


def trainings_a_second(name: str, device: torch.device, least: float) -> Figure:
    workload, coalitions = Workload.of(name), mid_band(OURS)
    game, few = workload.game(device, model={"name": "logistic"} | MODEL), coalitions[:THEIRS]
    answer = ask_pydvl(workload, "trainings", coalitions=[np.flatnonzero(c).tolist() for c in few])
    np.testing.assert_allclose(game(few), answer["utilities"], atol=2e-5)
    ours, theirs = OURS / seconds(partial(game, coalitions)), THEIRS / answer["seconds"]
    work = f"trainings a second, {name}"
    return Figure(work, f"{ours:,.0f}", f"pyDVL: {theirs:,.0f}", ours / theirs, least)


def time_to_equal_error(name: str, device: torch.device, least: float) -> Figure:
    workload = Workload.of(name)
    game = workload.game(device, model={"name": "logistic"} | MODEL)
    run = partial(estimate, game, len(workload.y), "delta", band=BAND)
    truth = run(max_trainings=TRUE_BUDGET, seed=99)

    # Its error falls as 1 / √time, so one run tells what any error costs it.
    costs = {}
    for sampler, draws in DRAWS.items():
        answer = ask_pydvl(workload, "delta", sampler=sampler, band=BAND, draws=draws)
        values = np.array(answer["values"])
        assert_same_values(values, np.array(answer["stderr"]), truth)
        costs[sampler] = answer["seconds"] * relative_error(values, truth.values) ** 2
    best = min(costs, key=costs.__getitem__)

    errors = []

    def run_the_seeds() -> None:
        for seed in range(SEEDS):
            errors.append(relative_error(run(max_trainings=BUDGET, seed=seed).values, truth.values))

    # pyDVL's run is too long to repeat, so ours doesn't get the fastest of several either.
    ours = seconds(run_the_seeds, repeats=1) / SEEDS
    error = np.sqrt(np.mean(np.square(errors)))
    theirs = costs[best] / error**2
    work = f"seconds to an error of {error:.3f}, δ-Shapley, {name}"
    against = f"pyDVL, {best}, extrapolated: {theirs:,.0f}"
    return Figure(work, f"{ours:.3f}", against, theirs / ours, least)


def measure(device: torch.device) -> Iterator[Figure]:
    yield trainings_a_second("breast cancer", device, least=100)
    yield trainings_a_second("digits", device, least=20)
    yield time_to_equal_error("breast cancer", device, least=200)
    yield time_to_equal_error("digits", device, least=100)
