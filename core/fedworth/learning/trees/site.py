"""A site's half of boosting: it applies each round's splits, and sums the next histograms."""

import threading
from copy import copy
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fedworth.errors import InputError
from fedworth.learning.devices import chunks
from fedworth.learning.sites import Arrays, Data
from fedworth.learning.trees.fixed_point import MAX_SHARD_ROWS
from fedworth.learning.trees.shard import CpuShard, Shard
from fedworth.learning.trees.splits import COLUMN, WIDTH, Bools, Level, Splits
from fedworth.learning.trees.torch_shard import TorchShard
from fedworth.parameters import choice

STATE_BYTES = 16
"""About what a site keeps for each coalition, output and row."""
MAX_STATE_BYTES = 2**31
MAX_REPLY_BINS = 2**23
"""At 12 bytes each, they fit in a message. The coordinator answers a lack of memory, which both
limits count as, with smaller batches."""


def shards_of(rows: int) -> list[slice]:
    return list(chunks(rows, MAX_SHARD_ROWS))


class TreeSite:
    """It keeps its rows' scores between rounds, for one batch of coalitions at a time.

    `step` is a batch's number and a round's. A round that is asked again gets the same reply, and
    one that does not follow the last gets an empty one: the batch must then begin again.
    """

    def __init__(self, data: Data, players: Tensor, *, summed: bool = True) -> None:
        """A site that is not `summed` only keeps scores, as for the validation set."""
        kind = CpuShard if data.targets.device.type == "cpu" else TorchShard
        self._parts = shards_of(len(players))
        self._shards: list[Shard] = [kind(data.take(part)) for part in self._parts]
        self._players, self._summed = players, summed
        self._classes = data.targets if data.classes else torch.zeros_like(players)
        self._level, self._outputs = Level.empty(0), 0
        self._step: list[int] = []
        self._reply: Arrays = {}

    def answer(self, task: str, request: Arrays) -> Arrays:
        batch, number = step = request["step"].tolist()
        if choice("task", task, ("begin", "grow")) == "begin":
            self._step = []
            members, weights, start = request["members"], request["weights"], request["start"]
            self._reply = self.begin(members, weights, start, np.ones(len(members), bool))
        elif self._step == [batch, number - 1]:
            splits, going_on = (request[name].cpu().numpy() for name in ("splits", "going_on"))
            self._check(splits, going_on)
            self._step = []
            self._reply = self.grow(splits, going_on)
        elif self._step != step:
            return {}
        self._step = step
        return self._reply

    def begin(self, members: Tensor, weights: Tensor, start: Tensor, going_on: Bools) -> Arrays:
        """`weights` is `[players, classes]`, and `start` each output's first score."""
        if len(members) * len(start) * len(self._players) * STATE_BYTES > MAX_STATE_BYTES:
            raise MemoryError("The scores of so many coalitions are too large to keep.")
        for shard, part in zip(self._shards, self._parts, strict=True):
            players = self._players[part]
            shard.begin(members[:, players], weights[players, self._classes[part]], start)
        self._level, self._outputs = Level.empty(len(members)), len(start)
        return self.grow(np.empty((0, WIDTH), np.int32), going_on)

    def grow(self, splits: Splits, going_on: Bools) -> Arrays:
        before, self._level = self._level, self._level.after(splits, going_on, self._outputs)
        made = [shard.grow(before, splits, self._level, self._summed) for shard in self._shards]
        if not self._summed:
            return {}
        if sum(int(each.counts.sum()) for each in made) > MAX_REPLY_BINS:
            raise MemoryError("The histograms of so many coalitions are too large to send.")
        sums = np.concatenate([piece for each in made for piece in each.sums])
        return {
            "counts": torch.from_numpy(np.array([each.counts for each in made])),
            "bins": torch.from_numpy(
                np.concatenate([piece for each in made for piece in each.bins])
            ),
            "sums": torch.from_numpy(sums),
        }

    def twin(self) -> Self:
        """A site over the same rows, for a batch of its own."""
        twin = copy(self)
        twin._shards, twin._step = [copy(shard) for shard in self._shards], []
        return twin

    def scores(self, coalitions: slice) -> Tensor:
        """`[coalitions, outputs, rows]`"""
        return torch.cat([shard.scores(coalitions) for shard in self._shards], dim=2)

    def _check(self, splits: Splits, going_on: Bools) -> None:
        """The kernels check no index."""
        known = splits[:, COLUMN].view(np.uint32) < self._shards[0].codes.shape[1]
        counts = self._level.nodes[-1], len(self._level.roots)
        if (len(splits), len(going_on)) != counts or not known.all():
            raise InputError("The splits do not suit the site's open nodes and columns.")


class SiteForEachThread(threading.local):
    """A site in this process, on which several threads can each grow a batch."""

    def __init__(self, site: TreeSite) -> None:
        self._site = site.twin()

    def answer(self, task: str, request: Arrays) -> Arrays:
        return self._site.answer(task, request)
