"""The public data sets, as the columns or arrays that `fedworth.value` takes. The label is `y`."""

import csv
import gzip
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_breast_cancer, load_digits

from benchmarks.measuring import UnavailableError, shared_file
from benchmarks.papers.records import kept
from fedworth import InputError
from fedworth.engine import Settings
from fedworth.engine.local.sources import gather
from fedworth.learning.networks.backbone import Backbone
from fedworth.reports.evaluation.trial import Material, Trial
from fedworth.tables import conform, table_from

Columns = dict[str, np.ndarray]
BUILT_IN = {"cancer": load_breast_cancer, "digits": load_digits}
CPU = torch.device("cpu")


def table(name: str) -> Columns:
    if name in BUILT_IN:
        return columns_of(*BUILT_IN[name](return_X_y=True))
    with gzip.open(shared_file(f"data/{name}.csv.gz"), "rt", newline="") as file:
        header, *rows = csv.reader(file)
    cells = map(np.array, zip(*rows, strict=True))
    return dict(zip([*header[:-1], "y"], cells, strict=True))


def columns_of(x: np.ndarray, y: np.ndarray) -> Columns:
    return {f"x{number}": column for number, column in enumerate(x.T)} | {"y": y}


def images(name: str, classes: Sequence[int] = range(10)) -> Columns:
    with np.load(shared_file(f"data/{name}.npz")) as file:
        return rows_of(dict(file), np.isin(file["y"], classes))


def rows_of(columns: Columns, rows: np.ndarray | slice) -> Columns:
    return {name: column[rows] for name, column in columns.items()}


def resnet_features(name: str, pixels: np.ndarray, size: int) -> np.ndarray:
    """`[images, 512]`, kept in the user's cache folder."""
    backbone = Backbone("resnet18", size=size)
    pixels = pixels[:, None] if pixels.ndim == 3 else pixels.transpose(0, 3, 1, 2)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fedworth-papers"
    file = cache / f"{name}-{len(pixels)}-{size}-{backbone.sha256[:8]}.npz"
    try:
        return kept(file, lambda: {"x": backbone.features(np.ascontiguousarray(pixels), CPU)})["x"]
    except InputError as error:
        raise UnavailableError(str(error).rstrip(".")) from error


def trial_of(train: Columns, validation: Columns, test: Columns, model: dict, seed: int) -> Trial:
    """Read and encoded as `fedworth.evaluate` does it, with the rows as players."""
    options = {"owner": None, "ignore": (), "header": True, "regression": False}
    pooled = gather([train], validation, label="y", seed=seed, **options)
    rows = conform(table_from(test, name="the test set"), pooled.schema)
    return Material.of(
        Settings.from_json({"model": model}), replace(pooled, test=rows), None, CPU
    ).trial(seed)
