"""Small trained models on a table with every kind of column."""

import functools

import numpy as np
import pandas as pd

import fedworth

MODELS = {
    "trees": {"name": "trees", "trees": 15, "depth": 5},
    "logistic": {"name": "logistic", "l2": 0.001},
    "ridge": {"name": "ridge", "l2": 0.001},
    "private_ridge": {"name": "private_ridge", "epsilon": 100},
    "mlp": {"name": "mlp", "hidden": (8, 4), "rounds": 3, "learning_rate": 0.2},
}


def table(rows, classes, seed):
    """With no classes, the label `y` is a number."""
    rng = np.random.default_rng(seed)
    size, days = rng.normal(1000, 0.001, rows), rng.integers(19_000, 20_000, rows)
    shop, colour = rng.integers(0, 300, rows), rng.integers(0, 4, rows)
    gap = rng.random((4, rows)) < 0.1
    score = np.where(gap[0], 2, (size - 1000) * 1000) + (days - 19_500) / 300 + 2 * (shop % 2)
    score += np.where(gap[2], -2, colour % 3) + rng.normal(0, 0.3, rows)
    names = np.array(["no", "sí", "maybe", "often"])
    edges = np.linspace(-1, 5, classes + 1)[1:-1]
    frame = {
        "size": pd.Series(size).mask(gap[0]),
        "colour": pd.Series(np.array(["red", "Dark Blue", "grün", "7"])[colour]).mask(gap[2]),
        "sold on": pd.Series(pd.to_datetime(days, unit="D")).mask(gap[1]),
        "shop": pd.Series([f"shop {each}" for each in shop]).mask(gap[3]),
        "y": names[np.searchsorted(edges, score)] if classes else 500 + 40 * score,
    }
    return pd.DataFrame(frame)


def train(model, rows, validation, **options):
    owner = np.arange(len(rows)) % 2
    settings = {"label": "y", "owner": owner, "method": "shapley", **options}
    return fedworth.value(rows, validation=validation, model=model, **settings).model


@functools.cache
def trained(name, classes):
    rows, validation = table(3000, classes, 0), table(3000, classes, 1)
    return train(MODELS[name], rows, validation, regression=not classes)
