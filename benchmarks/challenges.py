"""How often a challenge catches a coordinator that moves 5% of the pot, and accuses an honest one.

For that, sites are in this process. What a challenge costs is measured on node processes.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from benchmarks.measuring import Figure, seconds
from benchmarks.order import selling
from benchmarks.tables import LABEL, load
from fedworth.engine import WHOLE, PlayerCells, Preparation, Run, Settings
from fedworth.engine.challenge.choice import challenged
from fedworth.engine.challenge.retraining import Retraining
from fedworth.engine.challenge.transcript import NodeRecord, Recorder, Transcript
from fedworth.engine.scoring.game import TrainingGame
from fedworth.errors import VerificationError
from fedworth.federation.wire import MESSAGE_BYTES
from fedworth.learning import Cohort, Exchange, Holding, in_process
from fedworth.tables import conform, infer_schema, table_from
from fedworth.valuation import Evidence, recompute
from fedworth_marketplace.parties.pools import DEFAULT_CHALLENGES

MODELS = {
    "logistic": {"name": "logistic"},
    "ridge": {"name": "ridge"},
    "trees": {"name": "trees", "trees": 20, "depth": 3, "learning_rate": 0.2},
    "mlp": {"name": "mlp", "hidden": [16], "rounds": 5},
}
TABLES = ("adult", "phoneme")
OWNERS, ROWS, HONEST_RUNS, CHEATING_RUNS, MOVED = 8, 100, 50, 25, 0.05


class Market:
    def __init__(self, model: object, seed: int, device: torch.device, **asked: object) -> None:
        frame = load(TABLES[seed % len(TABLES)]).sample(OWNERS * ROWS + 300, random_state=seed)
        parts = [frame[at * ROWS :][:ROWS] for at in range(OWNERS)] + [frame[OWNERS * ROWS :]]
        schema = infer_schema(table_from(frame, name="rows"), label=LABEL)
        *own, held = (conform(table_from(part, name="rows"), schema) for part in parts)
        settings = Settings.from_json({"model": model, **asked})
        self.prepared, self.device = Preparation.fit(settings, held, None, device), device
        self.data = [self.prepared.encode(rows) for rows in own]
        one_player = torch.zeros(ROWS, dtype=torch.int64, device=device)
        self.sites = in_process([settings.model.site(data, one_player) for data in self.data])
        self.holdings = [Holding(f"Site {at}", (at,), (ROWS,)) for at in range(OWNERS)]
        players = PlayerCells.of((owner, WHOLE) for owner in range(OWNERS))
        run = Run(self.prepared, self.cohort(self.sites), players, seed)
        self.honest, self.rng = run.estimate("").evidence, np.random.default_rng(seed)
        self.friend = self.rng.choice(np.flatnonzero(_shares(self.honest) > 0))

    def cohort(self, exchange: Exchange, holdings: list[Holding] | None = None) -> Cohort:
        holdings = holdings or self.holdings
        return Cohort(holdings, exchange, self.device, MESSAGE_BYTES, OWNERS * ROWS)

    def record(self, evidence: Evidence) -> bytes:
        transcript = Transcript({}, [NodeRecord([]) for _ in self.holdings])
        retraining = Retraining(
            self.prepared, self.cohort(Recorder(self.sites, transcript)), evidence
        )
        retraining.scores(self.chosen(evidence).coalitions)
        return transcript.to_bytes()

    def chosen(self, evidence: Evidence) -> object:
        return challenged(
            evidence, hashlib.sha256(evidence.to_bytes()).digest(), DEFAULT_CHALLENGES
        )

    def is_accused(self, evidence: Evidence, recorded: bytes | None = None) -> bool:
        """The cheat plays the challenge honestly, since anything else fails the replay too."""
        prepared, transcript = (
            self.prepared,
            Transcript.from_bytes(recorded or self.record(evidence)),
        )
        exchange = transcript.exchange(prepared.settings.model, prepared.validation, self.holdings)
        try:
            retraining = Retraining(prepared, self.cohort(exchange), evidence)
            return bool(retraining.discrepancies(self.chosen(evidence)))
        except VerificationError:
            return True

    def cheated(self, lies: np.ndarray) -> Evidence | None:
        """With the least multiple of `lies` that moves enough, if any does."""

        def told(factor: float) -> Evidence:
            return replace(self.honest, utilities=self.honest.utilities + factor * lies)

        def is_enough(factor: float) -> bool:
            return abs(_shares(told(factor)) - honest).sum() / 2 >= MOVED

        honest, factors = _shares(self.honest), 1.1 ** np.arange(-100, 100)
        return next((told(each) for each in factors if is_enough(each)), None)

    def lies(self, count: int) -> np.ndarray:
        """Higher scores with the friend, and lower ones without."""
        coalitions = self.honest.coalitions
        told = self.rng.permutation(np.flatnonzero(~coalitions.all(1)))[:count]
        lies = np.zeros(len(coalitions))
        lies[told] = 2.0 * coalitions[told, self.friend] - 1
        return lies

    def scaled(self) -> np.ndarray:
        """What halving one member's weight changes."""
        holdings = [
            replace(each, weight=1 - 0.5 * (self.friend in each.players)) for each in self.holdings
        ]
        return self._change(self.cohort(self.sites, holdings), self.prepared.validation)

    def wrong_validation(self) -> np.ndarray:
        """What scoring on the friend's rows changes. A part of it is a mix of both sets."""
        validation = self.prepared.validation
        return self._change(
            self.cohort(self.sites), replace(self.data[self.friend], known=validation)
        )

    def _change(self, cohort: Cohort, validation: object) -> np.ndarray:
        game = TrainingGame(self.prepared.settings, cohort, validation, self.honest.seed)
        return game(self.honest.coalitions) - self.honest.utilities


def _shares(evidence: Evidence) -> np.ndarray:
    """Under `proportional`, where the smallest lies move the most."""
    positive = recompute(evidence).values.clip(0)
    return positive / (positive.sum() or 1)


CHEATS: dict[str, Callable[[Market], np.ndarray]] = {
    "one large lie": partial(Market.lies, count=1),
    "10 lies": partial(Market.lies, count=10),
    "30 lies": partial(Market.lies, count=30),
    "a small lie in half of the coalitions": partial(Market.lies, count=105),
    "a scaled member": Market.scaled,
    "a wrong validation set": Market.wrong_validation,
}


def costs(device: torch.device) -> Iterator[Figure]:
    with selling(OWNERS, device) as (operator, buyer, auditor, validation, _):
        ended = []

        def order(model: str) -> None:
            placed = buyer.submit("adult", validation, budget=100_000, settings={"model": model})
            ended.append(buyer.wait(placed.id))

        order("ridge")  # The nodes read their files.
        for model in ("auto", "logistic"):
            taken = []
            for count in (0, DEFAULT_CHALLENGES):
                operator.edit_pool("adult", challenges=count)
                taken.append(seconds(partial(order, model), repeats=1))
            auditor.transcript(ended[-1].id, path := validation.with_name(model))
            ours = f"{taken[1]:.1f} ({path.stat().st_size / 1e6:.1f} MB)"
            work = f"seconds for an order of `{model}`, and its transcript"
            yield Figure(work, ours, f"without: {taken[0]:.1f}", taken[1] / taken[0], most=1.25)


def measure(device: torch.device) -> Iterator[Figure]:
    yield from costs(device)
    tried, caught, accused = Counter(), Counter(), 0
    for model in MODELS.values():
        for seed in range(HONEST_RUNS):
            market = Market(model, seed, device)
            accused += market.is_accused(market.honest)
            for name, cheat in CHEATS.items() if seed < CHEATING_RUNS else ():
                if evidence := market.cheated(cheat(market)):
                    tried[name] += 1
                    caught[name] += market.is_accused(evidence)
    runs = len(MODELS) * HONEST_RUNS
    yield Figure(
        "% of honest runs that pass",
        f"{runs - accused} of {runs}",
        "",
        100 - 100 * accused / runs,
        least=100,
    )
    for name, count in tried.items():
        share = 100 * caught[name] / count
        yield Figure(f"% caught: {name}", f"{caught[name]} of {count}", "", share, least=95)
