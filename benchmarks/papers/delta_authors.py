"""δ-Shapley's convex experiments as its authors' code runs them, which is not as its text says."""

import time

import numpy as np
import torch

from benchmarks.papers.datasets import Columns
from benchmarks.papers.one_vs_rest import OneVsRest
from fedworth import HistoryDeviation
from fedworth.learning import METRICS, Data
from fedworth.valuation import method_from_json
from fedworth.valuation.methods.weights import layer_weights
from fedworth.valuation.stopping import Check

UPDATES_AT_ONCE = 10
MAX_REDRAWS = 1000


def encoded(columns: Columns) -> tuple[np.ndarray, np.ndarray]:
    """Numbers stay unscaled. Adult, which is all text here, loses its two capital columns, and
    its other numbers are scaled to run from 0 to 1."""
    parts = []
    for name, column in columns.items():
        if name in ("y", "capital-gain", "capital-loss"):
            continue
        if column.dtype.kind != "U":
            parts.append(column[:, None])
        elif np.char.isdigit(column).all():
            numbers = column.astype(float)[:, None]
            parts.append((numbers - numbers.min()) / np.ptp(numbers))
        else:
            parts.append(column[:, None] == np.unique(column))
    return np.hstack(parts, dtype=float), np.unique(columns["y"], return_inverse=True)[1]


def joined(rng: np.random.Generator, weights: np.ndarray, labels: np.ndarray, keep_size: bool):
    """One update. Yields a base coalition, some players, and the coalition that each joins.

    A player joins the first k others of a random order, which are drawn again until they hold
    every class. Monte Carlo then draws k again too; δ-Shapley keeps it. The authors draw an order
    for each player. Sharing one gives each the same distribution for half the trainings.
    """
    n, classes = len(labels), labels[:, None] == np.unique(labels)
    waiting, size = np.ones(n, bool), None
    for _ in range(MAX_REDRAWS):
        size = size if keep_size and size is not None else rng.choice(n, p=weights)
        places = rng.permutation(n)
        others = (places < size + (places < size)[:, None]) & ~np.eye(n, dtype=bool)
        served = waiting & (others @ classes).all(1)
        if served.any():
            yield places < size, np.flatnonzero(served), others[served]
        waiting &= ~served
        if not waiting.any():
            return
    raise ArithmeticError(f"Coalitions of {size} rows hardly ever hold every class.")


def value(train: Data, validation: Data, method: dict, most_updates: int, seed: list[int]) -> dict:
    """Means of marginals, until the paper's stopping rule is met or `most_updates` are made."""
    model, labels, rng = OneVsRest(train), train.targets.numpy(), np.random.default_rng(seed)
    n, rule = len(labels), HistoryDeviation(100, 0.05)
    weights = layer_weights(method_from_json(method), n)
    sums, trainings, checks, started = np.zeros(n), 0, [], time.process_time()
    for updates in range(UPDATES_AT_ONCE, most_updates + 1, UPDATES_AT_ONCE):
        draws = [
            draw
            for _ in range(UPDATES_AT_ONCE)
            for draw in joined(rng, weights, labels, keep_size=method["name"] == "delta")
        ]
        bases, players, others = zip(*draws, strict=True)
        base_of = np.repeat(np.arange(len(bases)), [len(each) for each in players])
        players, before = np.concatenate(players), np.concatenate(others)
        both = np.concatenate([before, before | np.eye(n, dtype=bool)[players]])
        _, firsts, places = np.unique(np.packbits(both, 1), True, True, axis=0)
        # Each coalition is a row or two away from its base, whose model is a good start.
        starts = model.fit(np.stack(bases))[np.tile(base_of, 2)[firsts]]
        fitted = model.fit(both[firsts], starts)
        without, within = score(model, fitted, validation, "log_loss")[places].reshape(2, -1)
        sums += np.bincount(players, within - without, n)
        trainings += len(firsts)
        checks.append(Check(trainings, updates, 0, sums / updates, np.inf))
        if rule.met(checks):
            break
    return {
        "values": checks[-1].values,
        "trainings": trainings,
        "converged": rule.met(checks),
        "time": time.process_time() - started,
    }


def score(model: OneVsRest, fitted: torch.Tensor, rows: Data, metric: str) -> np.ndarray:
    return METRICS[metric](model.outputs(fitted, rows.features), rows).numpy()
