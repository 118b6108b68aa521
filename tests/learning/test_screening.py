"""Nodes that clip nothing, or that lie, and the honest ones that must not be taken for them."""

import threading
from dataclasses import replace

import pandas as pd
import pytest
import torch

from fedworth.engine import Preparation, Settings
from fedworth.errors import TrainingError
from fedworth.learning import Cohort, Holding, in_process
from fedworth.learning.faults import SiteError
from fedworth.tables import Column, Schema, conform, table_from
from tests.support.live import CPU, Wrapped
from tests.support.trees import conformed

NETWORKS = [{"name": "mlp", "strategy": each} for each in ("fedavg", "sequential", "replay")]


def train(
    model, labels=lambda y: y, reply=lambda task, reply: reply, task="number", sizes=(60,) * 3
):
    """`labels` changes the standardised labels of all sites' rows, and `reply` the second's."""
    rows, held = conformed(task, sum(sizes))
    if model == "on words":
        model, frame = "ridge", pd.DataFrame({"note": ["a red box", "a blue cup"] * 90})
        schema = Schema((Column("note", "words"),), "y", ())
        rows = held = conform(table_from(frame.assign(y=range(180)), name="notes"), schema)
    if model == "private_ridge":
        columns = [replace(c, bounds=None if c.levels else (-9, 9)) for c in rows.schema.columns]
        schema = replace(rows.schema, columns=tuple(columns), label_bounds=(-30, 30))
        rows, held = (replace(each, schema=schema) for each in (rows, held))
    settings = Settings.from_json({"model": model}, regression=task == "number")
    prepared = Preparation.fit(settings, held, None, CPU)
    model, data = prepared.settings.model, prepared.encode(rows)
    data = replace(data, targets=labels(data.targets.clone()))
    parts = [data.take(own) for own in torch.arange(len(rows)).split(sizes)]
    make = model.local_sites(len(sizes))
    sites = [make(part, torch.zeros(len(part.targets), dtype=torch.int64)) for part in parts]
    sites[1] = Wrapped(sites[1], reply)
    holdings = [Holding("site", (at,), (size,)) for at, size in enumerate(sizes)]
    trainer = model.trainer(Cohort(holdings, in_process(sites), CPU, 2**22), prepared.validation, 0)
    return trainer.utilities(~torch.eye(len(sizes), dtype=torch.bool), lambda outputs: outputs)


def blamed(why, *arguments, **options):
    with pytest.raises(SiteError, match=why) as caught:
        train(*arguments, **options)
    return list(caught.value.faults)


@pytest.mark.parametrize("model", ["ridge", "on words", *NETWORKS], ids=str)
@pytest.mark.parametrize("label", [1300, -1e7])
@pytest.mark.parametrize("rows", [[70], [5, 170]], ids=str)
def test_a_wild_label_is_traced_to_its_site(model, label, rows):
    def wild(labels):
        return labels.index_fill(0, torch.tensor(rows), label)

    assert blamed("wild cells", model, wild) == [row // 60 for row in rows]


@pytest.mark.parametrize(
    "model", ["ridge", "on words", "mlp", {"name": "ridge", "l2": 1e-9}], ids=str
)
def test_neither_a_small_site_nor_an_ordinary_outlier_nor_a_shift_of_all_is_blamed(model):
    def outlier(labels):
        return labels.index_fill(0, torch.tensor(62), 8)

    assert train(model, outlier, sizes=(60, 5, 115)).isfinite().all()
    assert train(model, lambda labels: labels / 2 + 4).isfinite().all()


def test_a_network_that_diverges_by_the_buyers_choices_blames_nobody():
    with pytest.raises(TrainingError, match="learning_rate"):
        train({"name": "mlp", "learning_rate": 5}, sizes=(5, 5, 400))
    with pytest.raises(TrainingError, match="learning_rate"):
        train("mlp", lambda labels: labels * 1e6)


def setting(name, index, number):
    def change(task, reply):
        changed = reply[name].clone()
        changed[index] = number
        return reply | {name: changed}

    return change


@pytest.mark.parametrize(
    ("model", "task", "change", "why"),
    [
        ("ridge", "number", setting("products", (0, 0), 1e9), "wild cells"),
        ("ridge", "number", setting("products", (0, 0), 1e300), "wild cells|No rows"),
        ("ridge", "number", setting("squares", (0, 0), -500), "No rows"),
        ("ridge", "two", setting("squares", (0, 1), 500), "No rows"),
        ("ridge", "two", setting("products", (0, 0), 140), "No rows"),
        ("private_ridge", "number", setting("products", (0, 0), 1e9), "count of rows"),
        ("private_ridge", "number", setting("squares", (0, 1), -1e9), "count of rows"),
    ],
)
def test_false_moments_are_traced_to_their_site(model, task, change, why):
    assert train(model, task=task).isfinite().all()
    assert blamed(why, model, reply=change, task=task) == [1]


@pytest.mark.usefixtures("seeded_noise")
def test_a_release_that_claims_vast_noise_counts_for_nothing():
    def claiming(task, reply):
        return setting("products", (0, 0), 1e12)(task, reply) | {"noise": torch.tensor([1e12])}

    assert (
        train("private_ridge", reply=claiming).abs().max() < 3 * train("private_ridge").abs().max()
    )


@pytest.mark.parametrize("model", ["ridge", "private_ridge", NETWORKS[0], NETWORKS[2]], ids=str)
def test_a_trainer_that_waits_for_a_node_holds_up_no_other(model):
    finished = []

    def waiting(task, reply):
        if not finished:
            other = threading.Thread(target=train, args=(model,), daemon=True)
            other.start()
            other.join(90)
            finished.append(not other.is_alive())
        return reply

    train(model, reply=waiting)
    assert finished == [True]
