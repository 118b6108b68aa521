"""What one of six equal owners gains by each attack, under each method and the defences."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from benchmarks import attacks
from benchmarks.attacks import COPIES, OTHERS, ROWS, Lying, Market, Node
from benchmarks.measuring import Figure
from fedworth.engine import PlayerCells, Run, Settings, split_into_players
from fedworth.engine.copies import find_copies
from fedworth.learning import Cohort, Data, in_process
from fedworth.learning.sites import weight_under
from fedworth.learning.sketch import probe, sketch
from fedworth.valuation import Estimate, estimate

SEEDS = range(5)
FROM_THE_TABLE = ("delta", "shapley", "banzhaf", "beta", "loo", "tmc", "random")
CLASSWISE_TRAININGS = 600
MLP = {"name": "mlp", "hidden": 16, "rounds": 5}
MAX_FOR_A_COPY = 1.05

Shares = dict[str, float]
"""The attacker's share of the pot, by method."""


def play(market: Market, nodes: list[Node], cap: int | None, **asked: object) -> Estimate:
    settings, prepared = Settings.from_json(asked), market.prepared
    sites, held = [], []
    for owner, node in enumerate(nodes):
        owners = torch.full_like(node.data.targets, owner)
        cells, rows, players = split_into_players(owners, node.data, settings.by_class)
        sites.append(Lying(settings.model.site(node.data, players), node))
        rows = [count * node.stated for count in rows]
        held.append((cells, rows, weight_under(cap, sum(rows))))
    players = PlayerCells.of(cell for cells, *_ in held for cell in cells)
    holdings = [players.holding("", *each) for each in held]
    cohort = Cohort(holdings, in_process(sites), prepared.validation.features.device)
    run = Run(replace(prepared, settings=settings), cohort, players, market.seed)
    return run.estimate("")


def share(result: Estimate, identities: int) -> float:
    paid = result.values.clip(min=0)
    return float(paid[:identities].sum() / (paid.sum() or 1))


def shares(market: Market, own: list[Node], cap: int | None) -> Shares:
    nodes = [*own, *map(Node, market.owners[1:])]
    known, bits = play(market, nodes, cap, method="shapley").evidence, 1 << np.arange(len(nodes))
    table = np.empty(2 ** len(nodes))
    table[known.coalitions @ bits] = known.utilities
    from_table = partial(estimate, lambda sets: table[sets @ bits], len(nodes), seed=market.seed)
    results = {method: from_table(method=method) for method in FROM_THE_TABLE}
    sampled = {"method": "classwise", "max_trainings": CLASSWISE_TRAININGS}
    results["classwise"] = play(market, nodes, cap, **sampled)
    return {method: share(result, len(own)) for method, result in results.items()}


def groups(market: Market, owners: list[Data]) -> list[list[int]]:
    return find_copies([sketch(probe(each)) for each in owners], market.prepared.validation)


def _identity(node: Node) -> tuple[object, ...]:
    features, targets = (each.cpu().numpy() for each in (node.data.features, node.data.targets))
    return features.tobytes(), targets.tobytes(), node.stated, node.loudness


def scenarios(market: Market) -> Iterator[tuple[str, Shares]]:
    """The cap is an honest owner's rows. A game is played once, however it came about."""
    cap, played = len(market.owners[0].targets), {}

    def cached(own: list[Node], cap: int | None) -> Shares:
        binds = cap and any(len(node.data.targets) * node.stated > cap for node in own)
        key = (binds or None, *map(_identity, own))
        if key not in played:
            played[key] = shares(market, own, cap)
        return played[key]

    yield "honest", cached([Node(market.owners[0])], None)
    for name, attack in (COPIES | OTHERS).items():
        own = attack(market)
        yield f"{name}, undefended", cached(own, None)
        found = groups(market, [*(node.data for node in own), *market.owners[1:]])
        if any(max(group) >= len(own) for group in found):
            raise AssertionError(f"An honest owner was merged: {name}, seed {market.seed}.")
        merged = {copy for group in found for copy in group[1:]}
        yield f"{name}, defended", cached([n for at, n in enumerate(own) if at not in merged], cap)


def attack_figures(markets: dict[str, list[Market]]) -> Iterator[Figure]:
    """A range is over the data sets, of the mean payout over the mean honest one."""
    found = defaultdict(list)
    for market in itertools.chain(*markets.values()):
        for name, by_method in scenarios(market):
            found[name].append(list(by_method.values()))
    shaped = {
        name: np.reshape(runs, (len(markets), len(SEEDS), -1)) for name, runs in found.items()
    }
    honest = shaped.pop("honest")
    for name, runs in shaped.items():
        factors = runs.sum(1) / honest.sum(1)
        ranges = zip(by_method, factors.min(0), factors.max(0), strict=True)
        closed = name.removesuffix(", defended") in COPIES
        yield Figure(
            f"{name}: the most times the honest payout in a run of `delta` or `shapley`",
            "; ".join(f"{method} {low:.2f} to {high:.2f}" for method, low, high in ranges),
            "the same owner, honest",
            float((runs[:, :, :2] / honest[:, :, :2]).max()),
            most=MAX_FOR_A_COPY if closed else None,
        )


def network_figures(markets: dict[str, list[Market]]) -> Iterator[Figure]:
    """More rows are also more steps of a network, which the cap on its weight leaves."""
    found = defaultdict(list)
    for market in markets["cancer"]:
        own, others = market.owners[0], [*map(Node, market.owners[1:])]
        for name, data, cap in (
            ("honest", own, None),
            ("each row twice, undefended", attacks.repeated(own), None),
            ("each row twice, defended", attacks.repeated(own), len(own.targets)),
        ):
            result = play(market, [Node(data), *others], cap, model=MLP, method="shapley")
            found[name].append(share(result, 1))
    honest = sum(found.pop("honest"))
    for name, runs in found.items():
        work = f"{name}: times the honest payout"
        yield Figure(
            work, "`mlp` and `shapley` on cancer", "the same owner, honest", sum(runs) / honest
        )


def detection_figures(markets: dict[str, list[Market]]) -> Iterator[Figure]:
    every = [*itertools.chain(*markets.values())]
    changes = [(f"noise of {s} deviations", attacks.noised, s) for s in (0.05, 0.1, 0.2, 0.3, 0.5)]
    changes += [(f"{s:.0%} of the rows", attacks.sampled, s) for s in (0.95, 0.9, 0.8)]
    for name, change, amount in changes:
        pairs = [(m, [own, change(own, m.rng, amount)]) for m in every for own in m.owners]
        found = np.mean([bool(groups(market, pair)) for market, pair in pairs])
        yield Figure(f"% of copies found: {name}", f"{len(pairs)} copies", "", 100 * float(found))

    merged = pairs_seen = 0
    for market, size in itertools.product(every, (1, 2, 3, 5, 10, 25)):
        small = [
            attacks.take(own, np.arange(start, start + size))
            for own in market.owners
            for start in range(0, len(own.targets) - size + 1, size)[:30]
        ]
        merged += len(groups(market, small))
        pairs_seen += len(small) * (len(small) - 1) // 2
    yield Figure("honest owners of 1 to 25 rows merged", f"{pairs_seen:,} pairs", "", merged)


def measure(device: torch.device) -> Iterator[Figure]:
    markets = {name: [attacks.deal(name, seed, device) for seed in SEEDS] for name in ROWS}
    yield from detection_figures(markets)
    yield from network_figures(markets)
    yield from attack_figures(markets)
