"""The estimator `influence` against `stratified` and scikit-learn, by default, and at scale."""

import json
import resource
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

import fedworth
from benchmarks.measuring import Figure, relative_error, seconds
from benchmarks.papers.datasets import Columns, rows_of, table, trial_of
from benchmarks.tables import LABEL, load
from fedworth.engine import Settings
from fedworth.learning.tuning import PENALTIES
from fedworth.reports.evaluation.trial import Trial

ERROR, PRECISION = 0.05, 0.02
VALIDATION_ROWS = 1000
SEEDS = 5
MOST_TRAININGS = 2**18


@cache
def adult() -> tuple[Columns, Columns]:
    """Shuffled: the rows to value, and the validation set."""
    columns = table("adult")
    held, rest = np.split(
        np.random.default_rng(0).permutation(len(columns["y"])), [VALIDATION_ROWS]
    )
    return rows_of(columns, rest), rows_of(columns, held)


def encoded(rows: int, device: torch.device) -> Trial:
    train, held = adult()
    trial = trial_of(rows_of(train, slice(rows)), held, held, {"name": "logistic"}, 0)
    data, validation = (
        replace(each, features=each.features.to(device), targets=each.targets.to(device))
        for each in (trial.data, trial.validation)
    )
    return replace(trial, data=data, validation=validation)


def timed(
    trial: Trial, estimator: str, seed: int, **effort: object
) -> tuple[float, fedworth.Estimate]:
    """The seconds, which include any checks by retraining, and the result."""
    method = {"name": "delta", "estimator": estimator}
    settings = Settings.from_json({"method": method, **effort}, local=True)
    started = time.perf_counter()
    result = replace(trial, seed=seed).valuation(settings).estimate("", for_pay=False)
    return time.perf_counter() - started, result


def to_an_error(device: torch.device) -> Iterator[Figure]:
    """Each stops at that precision. Two runs of `stratified` are the reference too."""
    trial = encoded(2000, device)
    timed(trial, "influence", 0, precision=ERROR)
    effort = {"precision": ERROR, "max_trainings": MOST_TRAININGS}
    (slow, first), (again, second) = (timed(trial, "stratified", seed, **effort) for seed in (0, 1))
    runs = [timed(trial, "influence", seed, precision=ERROR) for seed in range(SEEDS)]
    quick, slow = float(np.median([took for took, _ in runs])), (slow + again) / 2

    # Two independent references' errors cancel, on average, in the product of the gaps to them.
    size = first.values @ second.values
    squares = [(r.values - first.values) @ (r.values - second.values) / size for _, r in runs]
    ours = np.sqrt(max(np.mean(squares), 0))
    theirs = relative_error(first.values, second.values) / np.sqrt(2)
    yield Figure(
        f"δ-Shapley of 2,000 rows to an error of {ERROR}: times sooner",
        f"{quick:.2f} s, {runs[0][1].trainings} trainings",
        f"`stratified`: {slow:.1f} s, {first.trainings:,} trainings, error {theirs:.3f}",
        slow / quick,
        least=100,
    )
    miss = f"the steps miss by {runs[0][1].step_miss:.2%}"
    yield Figure("its error", miss, "real retraining", ours, most=ERROR)


def against_fits(device: torch.device) -> Figure:
    trial = encoded(30_000, device)
    x, y = trial.data.features.cpu().numpy(), trial.data.targets.cpu().numpy()
    x = np.column_stack([x, np.ones(len(x), x.dtype)])
    same = LogisticRegression(C=1 / (0.1 * len(y)), fit_intercept=False)
    fit, (took, result) = (
        seconds(lambda: same.fit(x, y)),
        timed(trial, "influence", 0, precision=PRECISION),
    )
    return Figure(
        f"30,000 rows to a precision of {PRECISION}: scikit-learn fits",
        f"{took:.2f} s, precision {result.precision:.3f}",
        f"one fit of the same model: {fit:.3f} s",
        took / fit,
        most=100,
    )


def by_default(name: str, device: torch.device) -> Figure:
    """The call that a newcomer makes first: tuned, cross-fitted, and stopped by its own rule."""
    data = load(name).sample(5000, random_state=0)
    started = time.perf_counter()
    result = fedworth.value(data, label=LABEL, device=device.type).estimate
    took = time.perf_counter() - started

    columns = data.drop(columns=LABEL)
    x = StandardScaler().fit_transform(pd.get_dummies(columns).astype(float))
    grid = {"C": [1 / each for each in PENALTIES]}
    rival = GridSearchCV(LogisticRegression(max_iter=1000), grid, scoring="neg_log_loss")
    tuned = seconds(lambda: rival.fit(x, data[LABEL]), 1)
    return Figure(
        f"the default call on 5,000 {name} rows: times tuning one model",
        f"{took:.1f} s, precision {result.precision:.2f}, the steps miss by {result.step_miss:.1%}",
        f"scikit-learn's `GridSearchCV` of the same penalties: {tuned:.1f} s",
        took / tuned,
    )


def at_scale(rows: int, device: str) -> dict[str, float]:
    """All of `fedworth.value` on a DataFrame: adult's rows, drawn with replacement."""
    train, held = (pd.DataFrame(each).astype("category") for each in adult())
    options = {"label": "y", "validation": held, "model": "logistic", "device": device}
    fedworth.value(train[:500], precision=1, **options)
    data = train.sample(rows, replace=True, random_state=0)
    started = time.perf_counter()
    result = fedworth.value(data, precision=PRECISION, **options)
    return {
        "seconds": time.perf_counter() - started,
        "precision": result.estimate.precision,
        "GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
    }


def measure(device: torch.device) -> Iterator[Figure]:
    yield from to_an_error(device)
    yield against_fits(device)
    for name in ("adult", "covertype"):
        yield by_default(name, device)
    command = [sys.executable, "-m", "benchmarks.influence", device.type]
    few, many = (
        json.loads(subprocess.check_output([*command, str(rows)])) for rows in (10**5, 10**6)
    )
    shown = "{seconds:.1f} s, precision {precision:.3f}"
    yield Figure(
        "a million rows: times the cost of 100,000",
        shown.format(**many),
        shown.format(**few),
        many["seconds"] / few["seconds"],
        most=12,
    )
    yield Figure("a million rows: peak GB", "", f"100,000: {few['GB']:.2f}", many["GB"], most=4)


if __name__ == "__main__":
    print(json.dumps(at_scale(int(sys.argv[2]), sys.argv[1])))
