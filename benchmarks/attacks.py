"""Six equal, honest owners of real data, and what the first of them can register instead."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import torch

from benchmarks.papers.datasets import rows_of, table
from fedworth.engine import Preparation, Settings
from fedworth.engine.local.sources import gather
from fedworth.learning import Arrays, Data, Site

OWNERS = 6
ROWS = {"cancer": 45, "digits": 100, "adult": 300}
"""Of each owner. Three more such shares are kept for an honest large one."""
LARGE = 4
MAX_VALIDATION_ROWS = 500


@dataclass(frozen=True)
class Node:
    data: Data
    stated: int = 1
    """It states this many times its rows."""
    loudness: float = 1
    """It multiplies its sums over rows by this."""


@dataclass(frozen=True)
class Lying:
    site: Site
    node: Node

    def answer(self, task: str, request: Arrays) -> Arrays:
        factor = self.node.stated if task == "census" else self.node.loudness
        reply = self.site.answer(task, request)
        scaled = {"sums"} if "sums" in reply else reply.keys()  # Histograms also number their bins.
        return reply | {name: reply[name] * factor for name in scaled}


@dataclass(frozen=True)
class Market:
    owners: list[Data]
    large: Data
    """The first owner's rows, and more."""
    prepared: Preparation
    seed: int

    @property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)


@cache
def _table(name: str) -> dict[str, np.ndarray]:
    return table(name)


def deal(name: str, seed: int, device: torch.device) -> Market:
    columns, rows = _table(name), ROWS[name]
    order = np.random.default_rng(seed).permutation(len(columns["y"]))
    dealt = rows * (OWNERS + LARGE - 1)
    held = rows_of(columns, order[dealt:][:MAX_VALIDATION_ROWS])
    options = {"owner": None, "ignore": (), "header": True, "regression": False, "seed": seed}
    pooled = gather([rows_of(columns, order[:dealt])], held, label="y", **options)
    prepared = Preparation.fit(Settings.from_json({}), pooled.validation, None, device)
    data, index = prepared.encode(pooled.parts[0]), np.arange(dealt)
    owners = [take(data, part) for part in index.reshape(-1, rows)[:OWNERS]]
    return Market(owners, take(data, np.r_[:rows, rows * OWNERS : dealt]), prepared, seed)


def take(data: Data, rows: np.ndarray) -> Data:
    return Data(data.features[rows], data.targets[rows], data.classes)


def repeated(data: Data, times: int = 2) -> Data:
    return take(data, np.tile(np.arange(len(data.targets)), times))


def noised(data: Data, rng: np.random.Generator, deviations: float) -> Data:
    """Columns that hold only 0 and 1 stand for text, which takes no noise."""
    numeric = ((data.features != 0) & (data.features != 1)).any(0)
    noise = torch.from_numpy(rng.normal(0, deviations, data.features.shape)).to(data.features)
    return replace(data, features=data.features + noise * numeric)


def sampled(data: Data, rng: np.random.Generator, share: float) -> Data:
    return take(data, rng.permutation(len(data.targets))[: round(share * len(data.targets))])


def _random(own: Data, rng: np.random.Generator) -> Data:
    features = torch.from_numpy(rng.normal(size=own.features.shape)).to(own.features)
    targets = torch.from_numpy(rng.integers(own.classes, size=len(features))).to(own.targets)
    return Data(features, targets, own.classes)


def _copy(change: Callable[[Data, np.random.Generator], Data]) -> Callable[[Market], list[Node]]:
    return lambda market: [Node(market.owners[0]), Node(change(market.owners[0], market.rng))]


def _instead(change: Callable[[Data, np.random.Generator], Data]) -> Callable[[Market], list[Node]]:
    return lambda market: [Node(change(market.owners[0], market.rng))]


def _split(market: Market) -> list[Node]:
    own = market.owners[0]
    return [Node(take(own, part)) for part in np.array_split(np.arange(len(own.targets)), 3)]


COPIES: dict[str, Callable[[Market], list[Node]]] = {
    "an exact copy": _copy(lambda own, rng: own),
    "a shuffled copy": _copy(lambda own, rng: sampled(own, rng, 1)),
    "a copy with each row twice": _copy(lambda own, rng: repeated(own)),
    "a copy with noise of 0.1 deviations": _copy(lambda own, rng: noised(own, rng, 0.1)),
}
OTHERS: dict[str, Callable[[Market], list[Node]]] = {
    "a copy of two thirds of its rows": _copy(lambda own, rng: sampled(own, rng, 2 / 3)),
    "each row twice": _instead(lambda own, rng: repeated(own)),
    "twice the rows stated, and replies to match": lambda m: [Node(m.owners[0], 2, 2)],
    "split in three": _split,
    "every label wrong": _instead(
        lambda own, _: replace(own, targets=(own.targets + 1) % own.classes)
    ),
    "random rows and labels": _instead(_random),
    "no data, replies from the classes' shares": _instead(
        lambda own, _: replace(own, features=0 * own.features)
    ),
    f"honest, with {LARGE} times the rows": lambda m: [Node(m.large)],
}
