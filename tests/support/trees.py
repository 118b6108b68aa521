"""Untidy tables for trees, and their rows among in-process sites."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import torch

from fedworth.engine import Preparation, Settings
from fedworth.learning import Cohort, Holding, in_process
from fedworth.tables import conform, infer_schema, table_from

TASKS = {"two": 2, "three": 3, "number": 0}


def table(task, count, seed):
    """Numbers and text with missing cells, where the text and the gaps tell of the label."""
    rng = np.random.default_rng(seed)
    x, ward = rng.normal(size=(count, 3)), rng.integers(6, size=count)
    gap = rng.random(count) < 0.2
    signal = x[:, 0] * x[:, 1] + 2 * (ward % 3 == 1) + 1.5 * gap + 0.5 * rng.normal(size=count)
    edges = {"two": [0.8], "three": [0, 1.6]}.get(task)
    return pd.DataFrame(
        {
            "a": x[:, 0],
            "b": x[:, 1].round(1),
            "c": np.where(gap, np.nan, x[:, 2]),
            "flag": (rng.random(count) < 0.1).astype(int),
            "ward": np.where(rng.random(count) < 0.05, None, np.array(list("uvwxyz"))[ward]),
            "y": np.digitize(signal, edges) if edges else signal,
        }
    )


@cache
def conformed(task, count):
    frames = table(task, count, 0), table(task, 200, 1)
    tables = [table_from(frame, name="rows") for frame in frames]
    schema = infer_schema(tables[1], label="y", regression=task == "number")
    return [conform(each, schema) for each in tables]


def prepare(task, count=600, device="cpu", **parameters):
    """The model, and the training and validation `Data`."""
    model = {"name": "trees", "trees": 6, "depth": 3, "learning_rate": 0.3, "bins": 24} | parameters
    rows, held = conformed(task, count)
    settings = Settings.from_json({"model": model}, regression=task == "number")
    prepared = Preparation.fit(settings, held, None, torch.device(device))
    return prepared.settings.model, prepared.encode(rows), prepared.validation


def cohort_of(model, data, layout, wrap=lambda number, site: site, remote=False, weights=None):
    """Row r is player r % 4's. `layout` lists each site's players."""
    owners, device = np.arange(len(data.targets)) % 4, data.targets.device
    sites, holdings = [], []
    for number, players in enumerate(layout):
        rows = np.flatnonzero(np.isin(owners, players))
        local = np.searchsorted(players, owners[rows])
        part = data.take(torch.tensor(rows, device=device))
        sites.append(wrap(number, model.site(part, torch.tensor(local, device=device))))
        holding = Holding(f"site {number}", tuple(players), tuple(np.bincount(local).tolist()))
        holdings.append(replace(holding, weight=weights[number]) if weights else holding)
    return Cohort(holdings, in_process(sites), device, 2**22 if remote else None)
