"""How much of the pot hangs on the validation set, under each payout rule."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import torch

import fedworth
from benchmarks.measuring import Figure
from benchmarks.tables import LABEL, load

TABLES = ("adult", "phoneme", "covertype", "click", "cpu_act")
OWNERS, ROWS, VALIDATION_ROWS, LARGE = 6, 400, 400, 6000
SETS = 5
"""Validation sets. Each is drawn from the large one, whose values are the reference."""
RULES = ("proportional", "steady", "rows")


def like(rows: pd.DataFrame, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    return rows, np.arange(len(rows)) % OWNERS


def skewed(rows: pd.DataFrame, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    """Unequal in size, and each leaning to its own range of the most telling number."""
    numbers = rows.select_dtypes("number")
    telling = numbers.corr(method="spearman")[LABEL].drop(LABEL).abs().idxmax()
    ranks = numbers[telling].rank(pct=True).to_numpy() + rng.normal(0, 0.15, len(rows))
    sizes = rng.permutation([0.05, 0.08, 0.12, 0.2, 0.25, 0.3])
    return rows, np.searchsorted(sizes.cumsum()[:-1], ranks.argsort().argsort() / len(rows))


def mislabelling(rows: pd.DataFrame, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    """One owner's labels are shuffled, and a quarter of another's."""
    owners, labels = np.arange(len(rows)) % OWNERS, rows[LABEL].to_numpy().copy()
    for spoilt in (owners == 0, (owners == 1) & (rng.random(len(rows)) < 0.25)):
        labels[spoilt] = rng.permutation(labels[spoilt])
    return rows.assign(**{LABEL: labels}), owners


MARKETS = (like, skewed, mislabelling)


@dataclass(frozen=True)
class Runs:
    results: list[fedworth.Valuation]
    reference: fedworth.Valuation
    truths: list[np.ndarray]
    """For each result, the values of its own model on the large set."""

    def shares(self, rule: str) -> np.ndarray:
        """`[sets, owners]`"""
        weights = {"proportional": "values", "steady": "weights", "rows": "rows"}[rule]
        return np.array([_shares(getattr(each, weights)) for each in self.results])

    def moved(self, rule: str) -> float:
        return np.mean(
            [abs(a - b).sum() / 2 for a, b in itertools.combinations(self.shares(rule), 2)]
        )

    def misplaced(self, rule: str) -> float:
        return abs(self.shares(rule) - _shares(self.reference.values)).sum(1).mean() / 2

    def covered(self) -> float:
        ends = np.array([each.estimate.interval() for each in self.results])
        return ((ends[..., 0] <= self.truths) & (self.truths <= ends[..., 1])).mean()


def _shares(weights: np.ndarray) -> np.ndarray:
    positive = np.clip(weights, 0, None)
    return positive / (positive.sum() or 1)


def play(name: str, market: object, device: torch.device, seed: int = 0) -> Runs:
    frame, rng = load(name).sample(frac=1, random_state=seed), np.random.default_rng(seed)
    rows, owners = market(frame[: OWNERS * ROWS], rng)
    large = frame[OWNERS * ROWS :][:LARGE]
    asked = {
        "label": LABEL,
        "owner": owners,
        "regression": name == "cpu_act",
        "device": device.type,
    }
    value = partial(fedworth.value, rows, **asked)
    sets = (large.iloc[rng.integers(len(large), size=VALIDATION_ROWS)] for _ in range(SETS))
    results = [value(validation=each) for each in sets]
    truths = [value(validation=large, model=each.chosen_model).values for each in results]
    return Runs(results, value(validation=large), truths)


def _percents(figures: dict[str, float]) -> str:
    return ", ".join(f"`{rule}` {100 * figure:.1f}" for rule, figure in figures.items())


def measure(device: torch.device) -> Iterator[Figure]:
    every = []
    for name in TABLES:
        runs = [play(name, market, device) for market in MARKETS]
        every += runs
        before, now = (np.mean([each.moved(rule) for each in runs]) for rule in RULES[:2])
        work = f"% of the pot that changes hands on {name}"
        yield Figure(
            work, f"{100 * now:.1f}", _percents({"proportional": before}), 100 * now, most=7
        )
        covered = 100 * np.mean([each.covered() for each in runs])
        yield Figure(f"% of intervals that cover on {name}", f"{covered:.1f}", "", covered)
    for label, runs in [
        *((m.__name__, every[at::3]) for at, m in enumerate(MARKETS)),
        ("all", every),
    ]:
        missed = {rule: np.mean([each.misplaced(rule) for each in runs]) for rule in RULES}
        ours = missed.pop("steady")
        work, most = f"% of the pot misplaced, {label} owners", 1 if label == "all" else None
        yield Figure(
            work, f"{100 * ours:.1f}", _percents(missed), ours / min(missed.values()), most=most
        )
    covered = 100 * np.mean([each.covered() for each in every])
    yield Figure("% of 95% intervals that cover", f"{covered:.1f}", "", covered, least=90, most=99)
