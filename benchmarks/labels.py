"""The methods that read rows: `knn` against pyDVL's, and finding flipped labels."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fedworth
from benchmarks import tables
from benchmarks.measuring import Figure, seconds
from benchmarks.pydvl import ask_pydvl
from benchmarks.tables import LABEL
from benchmarks.workloads import Workload

K, VALUED, SCORED = 10, 10_000, 1000
ROWS, FLIPPED, RECOMMENDED = 5000, 0.1, "oob"
TABLES = {"adult": ("knn", "delta"), "phoneme": ("knn",), "covertype": ("knn",)}
"""Each with the other methods that are tried on it. `delta` takes longer than all the rest."""


def knn_speed(device: torch.device) -> Figure:
    """Our time is of the whole call, which also encodes the rows and delivers a tuned model."""
    frame = tables.load("covertype").sample(frac=1, random_state=0)
    # Only the measurements, standardised here, so that both sides get the same numbers.
    x, y = StandardScaler().fit_transform(frame.iloc[:, :10]), frame[LABEL].to_numpy()
    valued, scored = slice(VALUED), slice(-SCORED, None)
    run = partial(
        fedworth.value,
        {"x": x[valued], "y": y[valued]},
        label="y",
        validation={"x": x[scored], "y": y[scored]},
        method={"name": "knn", "k": K},
        device=device.type,
    )
    x = ((x - x[scored].mean(0)) / x[scored].std(0)).clip(-5, 5)
    answer = ask_pydvl(Workload(x[valued], y[valued], x[scored], y[scored]), "knn", k=K)
    # Rows at all but the same distance may change places.
    np.testing.assert_allclose(run().values, answer["values"], atol=1e-7)
    ours, theirs = seconds(run, repeats=2), answer["seconds"]
    work = f"seconds for `knn` of {VALUED:,} covertype rows on {SCORED:,}"
    return Figure(work, f"{ours:.2f}", f"pyDVL: {theirs:.1f}", theirs / ours, least=10)


def spoilt(name: str, seed: int = 0) -> tuple[pd.DataFrame, np.ndarray]:
    """Some rows have another class, at random. Also gives which."""
    frame, rng = tables.load(name), np.random.default_rng(seed)
    frame = frame.sample(min(ROWS, len(frame)), random_state=seed)
    flipped, classes = rng.permutation(len(frame)) < FLIPPED * len(frame), frame[LABEL].max() + 1
    frame[LABEL] = (frame[LABEL] + flipped * rng.integers(1, classes, len(frame))) % classes
    return frame, flipped


def out_of_fold_losses(frame: pd.DataFrame) -> dict[str, np.ndarray]:
    """By scikit-learn's models as they come, in five folds."""
    x, y = pd.get_dummies(frame.drop(columns=LABEL)).astype(float), frame[LABEL].to_numpy()
    models = {
        "boosting": HistGradientBoostingClassifier(random_state=0),
        "logistic": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    }
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    predict = partial(
        cross_val_predict, X=x.fillna(x.mean()), y=y, cv=folds, method="predict_proba"
    )
    return {name: -np.log(predict(model)[np.arange(len(y)), y]) for name, model in models.items()}


def flipped_labels(name: str, device: torch.device) -> Iterator[Figure]:
    """The result is our AUROC less that of the rival's better model, which only the truth tells."""
    frame, flipped = spoilt(name)
    areas = {key: roc_auc_score(flipped, each) for key, each in out_of_fold_losses(frame).items()}
    best = max(areas, key=areas.__getitem__)
    for method in (RECOMMENDED, *TABLES[name]):
        values = fedworth.value(frame, label=LABEL, method=method, device=device.type).values
        ours, against = roc_auc_score(flipped, -values), f"out-of-fold loss, {best}"
        yield Figure(
            f"AUROC of flipped labels, `{method}`, {name}",
            f"{ours:.3f}",
            f"{against}: {areas[best]:.3f}",
            round(ours - areas[best], 3),
            least=-0.01 if method == RECOMMENDED else None,
        )


def measure(device: torch.device) -> Iterator[Figure]:
    for name in TABLES:
        yield from flipped_labels(name, device)
    yield knn_speed(device)
