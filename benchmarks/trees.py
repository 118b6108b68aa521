"""Coalitions of trees all at once, against a loop over LightGBM."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing import get_context

import lightgbm
import numpy as np
import torch

import fedworth
from benchmarks.measuring import Figure, seconds
from benchmarks.tables import LABEL, in_turn, split
from fedworth.engine import Preparation, Settings
from fedworth.engine.local.sites import local_cohort
from fedworth.engine.scoring.game import TrainingGame
from fedworth.learning import METRICS
from fedworth.tables import conform, infer_schema, table_from

OWNERS = 12
SETTINGS = Settings.from_json({"model": "trees"})


@contextmanager
def threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class Race:
    """Both sides get adult's cells as the same bins, so neither is timed reading or binning."""

    def __init__(self, rows: int, coalitions: int, device: torch.device) -> None:
        parts = split("adult", 0, 30_000)
        pooled = parts.pooled.sample(rows, replace=rows > len(parts.pooled), random_state=0)
        tables = [table_from(frame, name="adult") for frame in (pooled, parts.validation)]
        train, held = (conform(table, infer_schema(tables[0], label=LABEL)) for table in tables)
        prepared = Preparation.fit(SETTINGS, held, None, device)
        self.data, self.held, self.owners = (
            prepared.encode(train),
            prepared.validation,
            in_turn(pooled, OWNERS),
        )
        ranks = np.random.default_rng(0).random((coalitions, OWNERS)).argsort(1)
        self.coalitions = ranks < OWNERS // 2

    def game(self, coalitions: np.ndarray) -> np.ndarray:
        cohort, _ = local_cohort(SETTINGS, self.data, self.owners)
        return TrainingGame(SETTINGS, cohort, self.held, seed=0)(coalitions)

    def lightgbm(self, coalitions: np.ndarray) -> np.ndarray:
        model, held = SETTINGS.model, self.held
        settings = {"objective": "binary", "max_depth": model.depth, "num_leaves": 2**model.depth}
        settings |= {"lambda_l2": model.l2, "learning_rate": model.learning_rate}
        settings |= {"num_threads": torch.get_num_threads(), "verbose": -1, "max_bin": model.bins}
        text = np.flatnonzero(held.binning.is_text).tolist()
        x, y = self.data.codes.cpu().numpy(), self.data.targets.cpu().numpy()
        outputs = []
        for inside in coalitions[:, self.owners]:
            rows = lightgbm.Dataset(x[inside], y[inside], categorical_feature=text)
            booster = lightgbm.train(settings, rows, model.trees)
            outputs.append(booster.predict(held.codes.cpu().numpy(), raw_score=True))
        stacked = torch.tensor(np.array(outputs), device=held.targets.device)
        return METRICS["log_loss"](stacked[:, None], held).cpu().numpy()


def lightgbm_seconds(rows: int, count: int, sample: int, device: torch.device) -> dict[int, float]:
    """For a coalition, by the number of threads."""
    sides, taken = Race(rows, count, device), {}
    for used in (1, 2):
        with threads(used):
            taken[used] = seconds(partial(sides.lightgbm, sides.coalitions[:sample])) / sample
    return taken


def race(
    rows: int, count: int, sample: int, least: float, device: torch.device
) -> Iterator[Figure]:
    # In a process of its own: once our threads have OpenMP teams, LightGBM's wait for the cores.
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        rival = process.submit(lightgbm_seconds, rows, count, sample, device).result()
    sides, alone = Race(rows, count, device), 0.0
    some = sides.coalitions[:sample]
    losses = -sides.game(some).mean(), -sides.lightgbm(some).mean()
    for used, theirs in rival.items():
        with threads(used):
            ours = seconds(partial(sides.game, sides.coalitions)) / count
        yield Figure(
            f"ms a coalition, half of {rows:,} rows, {used} thread{'s' * (used > 1)}",
            f"{1000 * ours:.1f} (loss {losses[0]:.3f})",
            f"LightGBM: {1000 * theirs:.1f} (loss {losses[1]:.3f})",
            theirs / ours,
            least=least,
        )
        alone = alone or ours
    if device.type == "cpu":
        against = f"one thread: {1000 * alone:.1f}"
        yield Figure("the same, 2 threads", f"{1000 * ours:.1f}", against, alone / ours, least=1.6)


def thirty_owners(device: torch.device) -> Figure:
    parts, results = split("adult", 0, 30_000), []
    asked = {"label": LABEL, "validation": parts.validation, "device": device.type}
    value = partial(fedworth.value, parts.pooled, owner=in_turn(parts.pooled, 30), **asked)
    with threads(2):
        taken = seconds(lambda: results.append(value()), repeats=1)
    work = "seconds for the default on 30 owners of 1,000 rows, 2 threads"
    done = f"{taken:.0f} ({results[0].estimate.trainings:,} trainings)"
    return Figure(work, done, "two minutes", taken / 120, most=1.25)


def measure(device: torch.device) -> Iterator[Figure]:
    yield from race(6000, 360, 24, 2, device)
    yield from race(300_000, 12, 3, 1, device)
    yield thirty_owners(device)
