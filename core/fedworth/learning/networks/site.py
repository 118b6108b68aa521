"""A site's half of training a network: minibatch gradient descent on its players' rows."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedworth.learning.devices import chunks
from fedworth.learning.interruption import check_interrupted
from fedworth.learning.networks.network import DTYPE, Minibatch, Network
from fedworth.learning.sites import Arrays, Data
from fedworth.parameters import choice

Bools = NDArray[np.bool_]

PREPARED_BYTES = 2**26
"""Rows are kept in the first layer's form if they fit in this, and else prepared at each step."""


@dataclass(frozen=True)
class _Round:
    """Every minibatch of one round: the first player's epochs, then the second's, and so on."""

    rows: Tensor
    """`[minibatches, batch size]`"""
    rates: Tensor
    """Shaped alike. 0 pads an epoch's last minibatch."""
    number: int


class NetworkSite:
    """Every request holds `draw`, the whole numbers from which the round's shuffles follow."""

    def __init__(
        self, network: Network, data: Data, players: Tensor, rate: float, batch: int, epochs: int
    ) -> None:
        self.network, self.learning_rate, self.epochs = network, rate, epochs
        self.features, self.truth, self.players = data.features, data.truth(DTYPE), players
        self.device = players.device
        fits = len(players) * network.prepare(data.features[:1]).nbytes <= PREPARED_BYTES
        self.prepared = network.prepare(data.features) if fits else None

        # Rounds are planned on the CPU, so that no step has to wait for an answer from a GPU.
        self.counts = players.bincount().cpu().numpy()
        self.by_player = players.argsort(stable=True).cpu().numpy()
        self.batch_size = min(batch, int(self.counts.max()))
        self.steps = epochs * -(-self.counts // self.batch_size)
        self.first_step = self.steps.cumsum() - self.steps

    @property
    def lanes(self) -> int:
        return self.network.lanes(self.batch_size, self.device)

    def answer(self, task: str, request: Arrays) -> Arrays:
        choice("task", task, ("each", "together", "visit"))
        schedule, models = self._shuffle(request["draw"].tolist()), request["models"].to(DTYPE)
        if task == "each":
            alone = torch.eye(len(self.counts), dtype=torch.bool, device=self.device)
            return {"updates": self._updates(schedule, alone, models.expand(len(alone), -1))}
        if task == "together":
            return {"updates": self._updates(schedule, request["members"], models)}
        return {"models": self._visit(schedule, request["members"], models, request["order"])}

    def _updates(self, schedule: _Round, members: Tensor, models: Tensor) -> Tensor:
        """Each member trains its own copy. Gives the changes times its rows, summed."""
        updates, inside = models.new_zeros(models.shape), members.cpu().numpy()
        if self.network.rowwise and (brief := self.steps == 1).any():
            rows = np.sort(self.by_player[brief.repeat(self.counts)])
            self._add_single_steps(updates, self._on_device(rows), members, models)
            inside = inside & ~brief
        add = self._add_by_player if self.device.type == "cpu" else self._add_side_by_side
        add(updates, schedule, inside, models)
        return updates

    def _add_by_player(
        self, updates: Tensor, schedule: _Round, inside: Bools, models: Tensor
    ) -> None:
        """A player's lanes share each minibatch, which gives a CPU its fastest products."""
        for player in np.flatnonzero(inside.any(0)):
            coalitions = torch.from_numpy(np.flatnonzero(inside[:, player]))
            path = int(self.first_step[player]) + torch.arange(int(self.steps[player]))
            for part in chunks(len(coalitions), self.lanes):
                start = models.index_select(0, coalitions[part])
                trained = self._descend(schedule, start, path[:, None], [len(start)] * len(path))
                rows = int(self.counts[player])
                updates.index_add_(0, coalitions[part], trained.sub_(start), alpha=rows)

    def _add_side_by_side(
        self, updates: Tensor, schedule: _Round, inside: Bools, models: Tensor
    ) -> None:
        """A lane for each member of each coalition, so that a GPU steps all players at once."""
        # With the longest first, the lanes that go on are always a slice.
        ranked = np.argsort(-self.steps, kind="stable")
        places, coalitions = inside.T[ranked].nonzero()
        players = ranked[places]
        plan = self._on_device(
            np.stack([coalitions, self.first_step[players], self.counts[players]])
        )
        for part in chunks(len(players), self.lanes):
            (index, first, rows), steps = plan[:, part], self.steps[players[part]]
            going = np.searchsorted(-steps, -np.arange(steps[0])).tolist()
            start = models.index_select(0, index)
            path = (first + step for step in range(len(going)))
            changes = self._descend(schedule, start, path, going).sub_(start).mul_(rows[:, None])
            # On a GPU `index_add_` would add a coalition's lanes in any order, and this does not.
            updates.index_put_((index,), changes, accumulate=True)

    def _add_single_steps(
        self, updates: Tensor, rows: Tensor, members: Tensor, models: Tensor
    ) -> None:
        """Single steps from one model add up to one step on all their rows."""
        for some in chunks(len(rows), self.network.rows(self.device)):
            index = rows[None, some]
            inputs, truth = self._inputs(index), self.truth[index].mT
            for part in chunks(len(models), self.network.lanes(index.shape[1], self.device)):
                rates = members[part][:, self.players[index[0]]] * self.learning_rate
                layers = self.network.split(models[part])
                self.network.step(layers, Minibatch(inputs, truth, rates))
                updates[part] += self.network.join(layers).sub_(models[part])

    def _visit(self, schedule: _Round, members: Tensor, models: Tensor, order: Tensor) -> Tensor:
        """Each model goes from member to member, among the players listed in `order`."""
        steps, first = self._on_device(np.stack([self.steps, self.first_step]))[:, order]
        shift = (first - steps.cumsum(0) + steps).repeat_interleave(steps)
        tour = torch.arange(len(shift), device=self.device) + shift
        stops = order.repeat_interleave(steps)
        trained = torch.empty_like(models)
        # With the longest first, the lanes that go on are always a slice.
        lengths, ranked = (members[:, order] * steps).sum(1).sort(descending=True, stable=True)
        for part in chunks(len(models), self.lanes):
            lanes, longest = ranked[part], int(lengths[part.start])
            own_stops = (~members[lanes][:, stops]).argsort(dim=1, stable=True)[:, :longest]
            going = lengths[part] > torch.arange(longest, device=self.device)[:, None]
            path = tour[own_stops[:1] if len(order) == 1 else own_stops].T
            start = models.index_select(0, lanes)
            trained.index_copy_(
                0, lanes, self._descend(schedule, start, path, going.sum(1).tolist())
            )
        return trained

    def _descend(
        self, schedule: _Round, models: Tensor, path: Iterable[Tensor], going: list[int]
    ) -> Tensor:
        """At step `t`, the first `going[t]` lanes take their minibatch of `path[t]`."""
        layers = self.network.split(models)
        for numbers, live in zip(path, going, strict=True):
            check_interrupted()
            rows = schedule.rows.index_select(0, numbers[:live])
            minibatch = Minibatch(
                self._inputs(rows),
                self.truth[rows].mT,
                schedule.rates.index_select(0, numbers[:live]),
                None if self.network.rowwise else numbers + schedule.number,
            )
            self.network.step([layer[:live] for layer in layers], minibatch)
        return self.network.join(layers)

    def _inputs(self, rows: Tensor) -> Tensor:
        if self.prepared is None:
            inputs = self.network.prepare(self.features.index_select(0, rows.flatten()))
        else:
            inputs = self.prepared.index_select(0, rows.flatten())
        return torch.unflatten(inputs, 0, rows.shape)

    def _shuffle(self, draw: list[int]) -> _Round:
        """A player's shuffles depend on `draw` and its count of rows, and not on its neighbours."""
        counts, size, epochs = self.counts, self.batch_size, self.epochs
        player = np.arange(len(counts)).repeat(counts)
        place = np.arange(len(player)) - (counts.cumsum() - counts)[player]
        steps = -(-counts // size)
        first = (epochs * (steps.cumsum() - steps))[player] + place // size
        share = 1 / np.minimum(size, counts[player] - place // size * size)

        rows = np.zeros((epochs * steps.sum(), size), np.int64)
        rates = np.zeros(rows.shape, np.float32)
        for epoch in range(epochs):
            check_interrupted()
            keys = np.random.default_rng([*draw, epoch]).random(counts.max())
            cells = first + epoch * steps[player], place % size
            rows[cells] = self.by_player[np.lexsort([keys[place], player])]
            rates[cells] = self.learning_rate * share
        number = int(np.random.default_rng(draw).integers(2**62))
        return _Round(self._on_device(rows), self._on_device(rates), number)

    def _on_device(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)
