"""The runs behind the class-wise page: one task, protocol and seed at a time."""

from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
from sklearn.decomposition import PCA

from benchmarks.papers.datasets import columns_of, images, resnet_features, table, trial_of
from fedworth import MaxTrainings, MaxUpdates
from fedworth.engine import Settings
from fedworth.engine.planning import MIN_STEPPED_ROWS
from fedworth.reports.evaluation.choices import transfer_settings
from fedworth.reports.evaluation.removal import RANDOM_ORDERS, sparse_counts, three_ways
from fedworth.reports.evaluation.trial import Trial

TABLES = {
    "diabetes": "diabetes",
    "click": "click",
    "cpu": "cpu_act",
    "covertype": "covertype",
    "phoneme": "phoneme",
}
IMAGES = {
    "fmnist": ("fashion_mnist_0_6", (0, 6)),
    "cifar10": ("cifar10", (1, 9)),
    "mnist-binary": ("mnist", (1, 7)),
    "mnist-multi": ("mnist", range(10)),
}
METHODS = ("classwise", "tmc", "beta", "loo")
PROTOCOLS = {
    "authors": {
        "model": {"C": 1, "tolerance": 1e-4},
        "metric": "accuracy",
        "classwise": {"estimator": "permutations"},
        "tmc": {"truncation": 1e-4},
        "beta": {"estimator": "pairs"},
    },
    "defaults": {},
}
FLIPPED, COMPONENTS = 0.2, 32


@dataclass(frozen=True)
class Scale:
    seeds: int = field(repr=False)
    """Saved runs serve any number of them."""
    players: int
    validation: int
    test: int
    """Each of these three shrinks for a task with too few rows."""
    trainings: int
    images: int
    image_size: int


def run(task: str, protocol: str, seed: int, scale: Scale) -> dict:
    """Arrays whose first axis follows `METHODS`, but for `at_random` and `flipped`."""
    options = PROTOCOLS[protocol]
    trial = trial_of(*_split(task, seed, scale), options.get("model", {}), seed)
    values, trainings = _value(trial, options, scale.trainings)
    found = {"values": values, "trainings": trainings}

    mlp = transfer_settings("mlp", Settings.from_json({}), regression=False).model
    shuffles = trial.shuffles(1 + RANDOM_ORDERS)
    for prefix, retrained, removed in (
        ("", trial, np.arange(trial.players + 1)),
        ("mlp_", replace(trial, model=mlp), sparse_counts(trial.players)),
    ):
        curves = three_ways(retrained.retraining("accuracy"), values, shuffles, removed)
        names = (prefix + name for name in ("best_first", "worst_first", "at_random"))
        found |= dict(zip(names, curves, strict=True))

    # The page flips labels only where there are two classes.
    if trial.data.classes == 2:
        spoilt, found["flipped"] = trial.mislabelled(FLIPPED)
        found["flipped_values"], found["flipped_trainings"] = _value(
            spoilt, options, scale.trainings
        )
    return found


def _value(trial: Trial, options: dict, trainings: int) -> tuple[np.ndarray, np.ndarray]:
    def by(method: str, **effort: object):
        spec = {"name": method, **options.get(method, {})}
        asked = {"method": spec, "metric": options.get("metric"), "precision": 0, **effort}
        return trial.valuation(Settings.from_json(asked)).estimate("")

    # Truncated walks would creep up on a hard limit in many small batches. So they go first and
    # may pass it, and the other methods get as many trainings as they took.
    most = min(100 * trainings, 10**6)
    tmc = by("tmc", stop=MaxTrainings(trainings) & MaxUpdates(2), max_trainings=most)
    # A training with Newton steps is worth hundreds of others, so it keeps its default effort.
    stepped = not options and trial.players >= MIN_STEPPED_ROWS
    effort = {"precision": None} if stepped else {"max_trainings": tmc.trainings}
    results = [tmc if method == "tmc" else by(method, **effort) for method in METHODS]
    return np.stack([each.values for each in results]), np.array([r.trainings for r in results])


def _split(task: str, seed: int, scale: Scale) -> list[dict]:
    """Each seed draws its own players, validation set and test set."""
    x, y = rows_of_task(task, scale)
    players, held = min(scale.players, len(y) * 3 // 8), min(scale.validation, len(y) * 5 // 16)
    order = np.random.default_rng(seed).permutation(len(y))
    seen, rest = np.split(order, [players + held])
    if task in IMAGES:
        x = PCA(min(COMPONENTS, len(seen) - 1), svd_solver="full").fit(x[seen]).transform(x)
    # Covertype's rarest class can be missing from so few rows, and is then no class of the task.
    test = rest[np.isin(y[rest], y[seen])][: scale.test]
    return [columns_of(x[rows], y[rows]) for rows in (seen[:players], seen[players:], test)]


@cache
def rows_of_task(task: str, scale: Scale) -> tuple[np.ndarray, np.ndarray]:
    if task in IMAGES:
        pixels, y = (each[: scale.images] for each in map(images(*IMAGES[task]).get, "xy"))
        return resnet_features(task, pixels, scale.image_size).astype(float), y
    *columns, y = table(TABLES[task]).values()
    # The CPU task's label is a percentage, which is cut at its median.
    y = y.astype(float) > 89 if task == "cpu" else y
    return np.column_stack(columns).astype(float), np.unique(y, return_inverse=True)[1]
