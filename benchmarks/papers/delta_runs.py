"""The runs behind δ-Shapley's Table 1 and its Figures 1 and 2."""

import time
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import torch

from benchmarks.papers import delta_authors
from benchmarks.papers.datasets import Columns, images, rows_of, table, trial_of
from benchmarks.papers.one_vs_rest import OneVsRest
from fedworth.engine import Settings
from fedworth.learning import Data, model_from_json, start_from
from fedworth.reports.evaluation.removal import RANDOM_ORDERS, three_ways
from fedworth.reports.evaluation.trial import Trial

METHODS = {
    "shapley": {"name": "shapley"},
    "mid": {"name": "delta", "band": "mid"},
    "low": {"name": "delta", "band": "low"},
}
AUTHORS_CNN = {
    "name": "cnn",
    "channels": 6,
    "kernel": 5,
    "hidden": 84,
    "strategy": "sequential",
    "batch_size": 1,
    "learning_rate": 0.01,
}


@dataclass(frozen=True)
class Scale:
    seeds: int = field(repr=False)
    """Saved runs serve any number of them."""
    players: int
    updates: dict[str, int]
    """By data set: the most that the authors' sampler makes, if their rule does not stop it."""
    trainings: int | None
    """For our estimator on a table; None is its default."""
    cnn_players: int
    cnn_epochs: int
    cnn_trainings: int
    cnn_held_out: int
    pretraining_rows: int
    sgd_runs: int


def convex(task: str, protocol: str, method: str, seed: int, scale: Scale) -> dict:
    """The players are the first rows, and the last fifth is the validation set."""
    if protocol == "defaults":
        return _value(_table_trial(task, scale.players, seed), method, scale.trainings)
    train, validation, _ = _authors_data(task, scale.players)
    streams = [seed, list(METHODS).index(method)]
    return delta_authors.value(train, validation, METHODS[method], scale.updates[task], streams)


def convex_curves(task: str, protocol: str, values: np.ndarray, seed: int, scale: Scale) -> dict:
    trial = _table_trial(task, scale.players, seed)
    if protocol == "defaults":
        game = trial.retraining("accuracy")
    else:
        train, _, test = _authors_data(task, scale.players)
        model = OneVsRest(train)

        def game(coalitions: np.ndarray) -> np.ndarray:
            return delta_authors.score(model, model.fit(coalitions), test, "accuracy")

    shuffles, removed = trial.shuffles(1 + RANDOM_ORDERS), np.arange(scale.players + 1)
    curves = three_ways(game, values, shuffles, removed)
    return dict(zip(("best_first", "worst_first", "at_random"), curves, strict=True))


def network(task: str, protocol: str, method: str, seed: int, scale: Scale) -> dict:
    """Fashion-MNIST's T-shirts against its shirts, at half the side to save time."""
    model = AUTHORS_CNN | {"rounds": scale.cnn_epochs} if protocol == "authors" else {"name": "cnn"}
    trial = _image_trial("fashion_mnist_0_6", scale.cnn_players, scale.cnn_held_out, model, seed)
    if task == "pretrained":
        rows, shape = scale.pretraining_rows, trial.data.features.shape[1:]
        start = _pretrained(protocol, rows, scale.cnn_held_out)
        trial = replace(trial, model=start_from(trial.model, start, shape, 2))
    return _value(trial, method, scale.cnn_trainings)


def sgd_losses(name: str, scale: Scale) -> dict:
    """Figure 2: the same ten images, and those with an eleventh, trained from many seeds."""
    trial = _image_trial(
        name, 11, scale.cnn_held_out, AUTHORS_CNN | {"rounds": scale.cnn_epochs}, 0
    )
    coalitions = np.arange(11) < np.array([[10], [11]])
    games = (replace(trial, seed=seed).retraining("log_loss") for seed in range(scale.sgd_runs))
    return {
        "losses": -np.array([game(coalitions) for game in games]),
        "classes": trial.data.classes,
    }


def _value(trial: Trial, method: str, trainings: int | None) -> dict:
    settings = Settings.from_json({"method": METHODS[method], "max_trainings": trainings})
    started = time.process_time()
    result = trial.valuation(settings).estimate("")
    return {
        "values": result.values,
        "trainings": result.trainings,
        "converged": result.converged,
        "time": time.process_time() - started,
    }


def _parts(rows: int, players: int) -> tuple[slice, slice, slice]:
    """The curves' test rows lie between the players and the last fifth."""
    fifth = int(rows * 0.8)
    return slice(players), slice(fifth, None), slice(players, min(fifth, players + 2000))


@cache
def _authors_data(task: str, players: int) -> list[Data]:
    x, y = delta_authors.encoded(table(task))
    return [
        Data(torch.from_numpy(x[rows]), torch.from_numpy(y[rows]), int(y.max()) + 1)
        for rows in _parts(len(y), players)
    ]


@cache
def _encoded_table(task: str, players: int) -> Trial:
    columns = table(task)
    return trial_of(*(rows_of(columns, rows) for rows in _parts(len(columns["y"]), players)), {}, 0)


def _table_trial(task: str, players: int, seed: int) -> Trial:
    return replace(_encoded_table(task, players), seed=seed)


@cache
def _halved(name: str) -> Columns:
    columns = images(name)
    return columns | {"x": columns["x"].reshape(-1, 14, 2, 14, 2).mean((2, 4)).astype(np.uint8)}


def _image_trial(name: str, players: int, held_out: int, model: dict, seed: int) -> Trial:
    """No removal curve is drawn for images, so one set serves for validation and test."""
    columns = _halved(name)
    held = rows_of(columns, slice(-held_out, None))
    return trial_of(rows_of(columns, slice(players)), held, held, model, seed)


@cache
def _pretrained(protocol: str, rows: int, held_out: int) -> dict:
    """Five epochs on images that are neither players nor held out."""
    columns, model = _halved("fashion_mnist_0_6"), AUTHORS_CNN | {"rounds": 5}
    if protocol == "defaults":
        model = {"name": "cnn", "rounds": 5}
    held = rows_of(columns, slice(-held_out, None))
    trial = trial_of(rows_of(columns, slice(1000, 1000 + rows)), held, held, model, 0)
    alone = replace(trial, model=model_from_json(model), owners=np.zeros(rows, np.int64))
    return dict(alone.retraining("log_loss").parameters(np.ones(1, bool)))
