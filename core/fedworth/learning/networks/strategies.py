"""The coordinator's half of training a network: who trains which model, and when."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from fedworth.errors import InputError, TrainingError
from fedworth.learning.caching import unlocked_cached_property
from fedworth.learning.devices import batch_bytes, chunks, working_bytes
from fedworth.learning.faults import NotFiniteError
from fedworth.learning.model import Parameters, Score
from fedworth.learning.networks.network import DTYPE, Network
from fedworth.learning.screening import FAR, blame_far_sites, sizes_of
from fedworth.learning.sites import Arrays, Cohort, Data, Exchange

MAX_SHARED_BYTES = 2**27
MAX_SAVED_BYTES = 2**30
USUAL_RATE = 0.05
"""Above it, a site's honest rows may be enough to make a network diverge."""
_HUGE = 1e9


@dataclass(frozen=True)
class Course:
    """What is the same for every coalition."""

    network: Network
    cohort: Cohort
    validation: Data
    start: Tensor
    """`[size]`"""
    rounds: int
    seed: int
    orders: int
    learning_rate: float


class Strategy(ABC):
    """Training in one order, which follows from the seed and the order's number."""

    def __init__(self, course: Course, order: int) -> None:
        self.course, self.cohort, self.order = course, course.cohort, order

    @abstractmethod
    def train(self, members: Tensor) -> Tensor:
        """`[coalitions, players]` booleans to `[coalitions, size]`."""

    def utilities(self, members: Tensor, score: Score) -> Tensor:
        return self._score(self.train(members), score)

    def _score(self, models: Tensor, score: Score) -> Tensor:
        network, validation = self.course.network, self.course.validation
        output_bytes = 8 * len(validation.targets) * max(validation.classes, 1)
        parts = chunks(len(models), 4 * working_bytes(models.device) // output_bytes)
        return torch.cat(
            [score(network.outputs(models[part], validation.features).double()) for part in parts]
        )

    def _draw(self, number: int) -> Tensor:
        return torch.tensor([self.course.seed, self.order, number], device=self.cohort.device)


class FedAvg(Strategy):
    """Each round, every member trains the model, and the copies are averaged by their rows."""

    def train(self, members: Tensor) -> Tensor:
        start, first = self.course.start, self._first_updates
        models, rows = start.repeat(len(members), 1), self._rows(members)
        for number in range(self.course.rounds):
            if number == 0 and first is not None:
                updates = members.to(DTYPE) @ first
            else:
                shapes, draw = {"updates": (len(start),)}, self._draw(number)
                sums = self.cohort.total("together", members, models, shapes, draw=draw)
                updates = sums["updates"]
            models.addcdiv_(updates, rows)
        return models

    @unlocked_cached_property
    def _first_updates(self) -> Tensor | None:
        """All coalitions start alike, so a player's first round serves them all."""
        start = self.course.start
        kept = self.course.orders * self.cohort.n_players * start.nbytes
        return self._updates_of_each(start, 0) if kept <= MAX_SHARED_BYTES else None

    def _updates_of_each(self, model: Tensor, number: int) -> Tensor:
        """`[players, size]`: each player's change to one model, times its weighed rows."""
        shapes, draw = {"updates": (len(model),)}, self._draw(number)
        replies = self.cohort.per_player("each", shapes, models=model[None], draw=draw)
        return replies["updates"].to(DTYPE) * self.cohort.weights[:, None].to(DTYPE)

    def _rows(self, members: Tensor) -> Tensor:
        """`[coalitions, 1]`, weighed; 1 for the empty coalition."""
        rows = (members * (self.cohort.rows * self.cohort.weights)).sum(1, keepdim=True)
        return torch.where(rows > 0, rows, 1).to(DTYPE)


class Replay(FedAvg):
    """FedAvg of all players, once. Other coalitions are rebuilt from the saved updates.

    As in GTG-Shapley, each round is a game of its own: it credits a coalition with what the mean
    of its members' updates would have gained. A utility is the start's score plus those gains, so
    it is exact for the empty coalition and for the full one.
    """

    def __init__(self, course: Course, order: int) -> None:
        super().__init__(course, order)
        saved = course.orders * course.rounds * (self.cohort.n_players + 1) * course.start.nbytes
        if saved > MAX_SAVED_BYTES:
            raise InputError(
                f"`replay` would save {saved >> 20:,} MiB of updates, and the limit is "
                f"{MAX_SAVED_BYTES >> 20:,}. Use fewer rounds of more epochs, or a smaller model."
            )

    def utilities(self, members: Tensor, score: Score) -> Tensor:
        models, updates = self._history
        shares = members / self._rows(members)
        gained = sum(
            self._score(torch.addmm(model, shares, update), score)
            for model, update in zip(models, updates, strict=True)
        )
        return gained - self._score(models, score)[1:].sum(0)

    @unlocked_cached_property
    def _history(self) -> tuple[Tensor, list[Tensor]]:
        """The full coalition's model before each round, and the players' updates in it."""
        models, updates = [self.course.start], []
        rows = float((self.cohort.rows * self.cohort.weights).sum())
        for number in range(self.course.rounds):
            updates.append(self._updates_of_each(models[-1], number))
            models.append(models[-1] + updates[-1].sum(0) / rows)
        return torch.stack(models[:-1]), updates


class Sequential(Strategy):
    """Each round, the model goes from member to member in one fixed order."""

    def train(self, members: Tensor) -> Tensor:
        models = self.course.start.repeat(len(members), 1)
        for number in range(self.course.rounds):
            for site, order in self._tour:
                present = members[:, self.cohort.players[site]]
                index = present[:, order].any(1).nonzero()[:, 0]
                if len(index):
                    request = {"members": present[index], "models": models.index_select(0, index)}
                    request |= {"order": order, "draw": self._draw(number)}
                    shapes = {"models": (len(index), models.shape[1])}
                    reply = self.cohort.ask("visit", {site: request}, {site: shapes})[site]
                    trained, weight = reply["models"].to(DTYPE), self.cohort.holdings[site].weight
                    if weight < 1:
                        trained = request["models"].lerp(trained, weight)
                    models.index_copy_(0, index, trained)
        return models

    @unlocked_cached_property
    def _tour(self) -> list[tuple[int, Tensor]]:
        """Each stop is a site, and those of its players that come next in a row."""
        rank = np.random.default_rng([self.course.seed, self.order, 2**32]).random(
            self.cohort.n_players
        )
        visits = sorted(
            (rank[player], site, own)
            for site, holding in enumerate(self.cohort.holdings)
            for own, player in enumerate(holding.players)
        )
        return [
            (site, torch.tensor([own for _, _, own in stop], device=self.cohort.device))
            for site, stop in groupby(visits, key=lambda visit: visit[1])
        ]


STRATEGIES: dict[str, type[Strategy]] = {
    "fedavg": FedAvg,
    "sequential": Sequential,
    "replay": Replay,
}


class NetworkTrainer:
    """One order is the paper's fixed subsequence. The mean of several is its expected utility."""

    def __init__(self, course: Course, strategy: str) -> None:
        self.course, self.network, cohort = course, course.network, course.cohort
        self.orders: Sequence[Strategy] = [
            STRATEGIES[strategy](course, order) for order in range(course.orders)
        ]
        # Every site's request and reply are held at the same time.
        copies = 2 + (len(cohort.holdings) if strategy == "fedavg" else 1)
        room = 16 * batch_bytes(cohort.device) // copies
        if cohort.message_bytes is not None and strategy != "replay":
            room = min(room, cohort.message_bytes)
        self.batch_size = max(1, room // (course.start.nbytes + 8 * cohort.n_players))
        self._screened = not cohort.remote or bool(course.validation.classes)

    def utilities(self, members: Tensor, score: Score) -> Tensor:
        def screened(outputs: Tensor) -> Tensor:
            if not self._screened and max(sizes_of(outputs)) > FAR:
                self._screen()
            return score(outputs)

        with self._diverging():
            return torch.stack([each.utilities(members, screened) for each in self.orders]).mean(0)

    def parameters(self, members: Tensor) -> Parameters:
        with self._diverging():
            return self.network.unpack(self.orders[0].train(members[None])[0])

    @contextmanager
    def _diverging(self) -> Iterator[None]:
        """Honest nodes overflow when a network diverges, so only a test can put one at fault."""
        try:
            yield
        except NotFiniteError:
            course = self.course
            # From zero weights only the last biases learn. Log loss bounds their gradient, and
            # squared error shrinks it at any rate under 1.
            if course.validation.classes or course.learning_rate < 1:
                calm = replace(course, start=torch.zeros_like(course.start), rounds=1, orders=1)
                alone = torch.eye(course.cohort.n_players, device=course.start.device).bool()
                type(self.orders[0])(calm, 0).train(alone)
            if not self._screened:
                self._screen()
            raise TrainingError(
                "The network diverged: its weights are not finite. Lower its `learning_rate`, "
                "or standardise the data."
            ) from None

    def _screen(self) -> None:
        """Train each node alone, and raise `SiteError` for those whose labels are wild."""
        self._screened, course, cohort = True, self.course, self.course.cohort
        if course.learning_rate > USUAL_RATE:
            return
        alone = torch.zeros(cohort.nodes, cohort.n_players, dtype=torch.bool, device=cohort.device)
        for members, players in zip(alone, cohort.players, strict=False):
            members[players] = True
        strategy = type(self.orders[0])(replace(course, cohort=cohort.through(_kept_finite)), 0)
        sizes: list[float] = []
        # The buyer's own rows can still overflow.
        with suppress(NotFiniteError):
            for part in chunks(len(alone), self.batch_size):
                models = strategy.train(alone[part])
                sizes += sizes_of(self.network.outputs(models, course.validation.features))
            blame_far_sites(cohort, sizes)


def _kept_finite(exchange: Exchange) -> Exchange:
    """One site's overflow then ends no training but its own."""

    def carry(task: str, requests: Mapping[int, Arrays]) -> dict[int, Arrays]:
        return {
            site: {
                name: array.to(DTYPE).nan_to_num(_HUGE).clamp(-_HUGE, _HUGE)
                for name, array in reply.items()
            }
            for site, reply in exchange(task, requests).items()
        }

    return carry
