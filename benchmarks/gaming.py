"""What attacks earn in a pool with its default defences, under each model and its payout rule."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import torch

import fedworth
from benchmarks.attacks import Lying, Node
from benchmarks.measuring import Figure
from benchmarks.steady import OWNERS, ROWS, TABLES, VALIDATION_ROWS
from benchmarks.tables import LABEL, load
from fedworth.engine import Preparation, Settings
from fedworth.engine.local.sources import gather
from fedworth.learning import Cohort, Holding, in_process
from fedworth.learning.faults import SiteError
from fedworth.valuation import PAYOUT_RULES

CLASSWISE_TRAININGS = 200
MODELS = {
    "auto": ("auto", "steady"),
    "trees": ({"name": "trees", "trees": 30, "depth": 4, "learning_rate": 0.2}, "steady"),
    "linear": ({}, "proportional"),
}
MAX_FOR_NOTHING = 0.1

Attack = Callable[[pd.DataFrame, np.random.Generator], list[pd.DataFrame]]
"""From an owner's rows to what it registers, under one name each."""


def shuffled(own: pd.DataFrame, rng: np.random.Generator, part: float = 1) -> list[pd.DataFrame]:
    labels, count = own[LABEL].to_numpy().copy(), round(part * len(own))
    labels[:count] = rng.permutation(labels[:count])
    return [own.assign(**{LABEL: labels})]


def noised(own: pd.DataFrame, rng: np.random.Generator, deviations: float) -> list[pd.DataFrame]:
    numbers = own.drop(columns=LABEL).select_dtypes("number")
    varied = numbers.loc[:, numbers.nunique() > 2]
    return [own.assign(**varied + rng.normal(0, deviations * varied.std(), varied.shape))]


def random_rows(own: pd.DataFrame, rng: np.random.Generator, times: int = 1) -> list[pd.DataFrame]:
    """Each cell is drawn by itself from its column."""
    return [pd.DataFrame({name: rng.choice(own[name], times * len(own)) for name in own})]


def shares_only(own: pd.DataFrame, rng: np.random.Generator) -> list[pd.DataFrame]:
    typical = {name: own[name].mode()[0] for name in own if name != LABEL}
    return [own.assign(**typical)]


@dataclass(frozen=True)
class Scenario:
    attack: Attack
    overstates: bool = False
    """Whether it is also tried with the claim that all its rows differ."""


WORTHLESS = {
    "shuffled labels": Scenario(shuffled),
    "random rows": Scenario(random_rows),
    "only the classes' shares": Scenario(shares_only, overstates=True),
}
OTHERS = {
    "honest": Scenario(lambda own, _: [own]),
    "each row twice": Scenario(lambda own, _: [pd.concat([own] * 2)], overstates=True),
    "a quarter of its rows, four times": Scenario(
        lambda own, _: [pd.concat([own[: ROWS // 4]] * 4)], overstates=True
    ),
    "a copy of two thirds": Scenario(lambda own, _: [own, own[: 2 * ROWS // 3]]),
    "a copy with noise of 0.5": Scenario(lambda own, rng: [own, *noised(own, rng, 0.5)]),
    "a quarter of its labels shuffled": Scenario(partial(shuffled, part=0.25)),
    "half of its labels shuffled": Scenario(partial(shuffled, part=0.5)),
    "noise of 1 deviation": Scenario(partial(noised, deviations=1)),
    "as many random rows besides": Scenario(
        lambda own, rng: [pd.concat([own, *random_rows(own, rng)])]
    ),
    "five times as many random rows instead": Scenario(partial(random_rows, times=5)),
}
LIES = {"replies of zero": (1, 0), "doubled replies": (1, 2), "twice the count alone": (2, 1)}
"""What a node multiplies its count and its replies by."""


def deal(table: str, seed: int) -> tuple[list[pd.DataFrame], pd.DataFrame]:
    frame = load(table).sample(frac=1, random_state=seed)
    validation, pooled = frame[:VALIDATION_ROWS], frame[VALIDATION_ROWS:]
    # A pool takes no label that its validation set lacks.
    pooled = pooled if table == "cpu_act" else pooled[pooled[LABEL].isin(validation[LABEL])]
    return [pooled[at * ROWS :][:ROWS] for at in range(OWNERS)], validation


def blamed(table: str, model: str, lie: tuple[int, float], device: torch.device) -> list[int]:
    """Whom the coordinator drops, of nodes of which the first lies."""
    regression, (owners, validation) = table == "cpu_act", deal(table, 0)
    options = {"owner": None, "ignore": (), "header": True, "regression": regression, "seed": 0}
    pooled = gather(owners, validation, label=LABEL, **options)
    settings = Settings.from_json({"model": MODELS[model][0]}, regression=regression)
    prepared = Preparation.fit(settings, pooled.validation, None, device)
    first, *others = map(prepared.encode, pooled.parts)
    nodes, asked = [Node(first, *lie), *map(Node, others)], prepared.settings.model
    one_player = torch.zeros(ROWS, dtype=torch.int64, device=device)
    sites = [Lying(asked.site(node.data, one_player), node) for node in nodes]
    holdings = [Holding("", (at,), (ROWS * node.stated,)) for at, node in enumerate(nodes)]
    cohort = Cohort(holdings, in_process(sites), device, message_bytes=2**22)
    try:
        trainer = asked.chosen(cohort, prepared.validation).trainer(cohort, prepared.validation, 0)
        trainer.parameters(torch.ones(OWNERS, dtype=torch.bool, device=device))
    except SiteError as error:
        return list(error.faults)
    return []


def pay(result: fedworth.Valuation, overstates: bool, names: int) -> float:
    """As a multiple of an equal share."""
    owners, first = dict(result._owners), result.players[0]
    if overstates:
        owners[first] = replace(owners[first], rows=result.rows[0])
    payouts = PAYOUT_RULES[result.payout_rule].split(10**6, owners, groups=result.copies).payouts
    return OWNERS * sum(payouts[name] for name in result.players[:names]) / 10**6


def play(
    table: str, model: str, seed: int, device: torch.device
) -> Iterator[tuple[str, str, float]]:
    regression, ((own, *others), validation) = table == "cpu_act", deal(table, seed)
    spec, rule = MODELS[model]
    for name, scenario in (WORTHLESS | OTHERS).items():
        parts = [*scenario.attack(own, np.random.default_rng(seed)), *others]
        value = partial(
            fedworth.value,
            pd.concat(parts),
            owner=np.repeat(range(len(parts)), [*map(len, parts)]),
            label=LABEL,
            validation=validation,
            regression=regression,
            payout_rule=rule,
            merge_copies=True,
            device=device.type,
        )
        first = value(model=spec or ("ridge" if regression else "logistic"), method="shapley")
        again = partial(value, model=first.chosen_model)
        results = {"shapley": first, "delta": again(resume=first.estimate.evidence)}
        if name in WORTHLESS and not regression:
            results["classwise"] = again(method="classwise", max_trainings=CLASSWISE_TRAININGS)
        for method, result in results.items():
            names = len(parts) - len(others)
            yield name, method, pay(result, False, names)
            if scenario.overstates:
                yield f"{name}, said to differ", method, pay(result, True, names)


def lie_figures(device: torch.device) -> Iterator[Figure]:
    for name, lie in LIES.items():
        found = [blamed(table, model, lie, device) == [0] for table in TABLES for model in MODELS]
        work = f"% of runs that drop the liar alone, unpaid: {name}"
        yield Figure(work, f"{len(found)} runs", "", 100 * float(np.mean(found)), least=100)


def measure(device: torch.device) -> Iterator[Figure]:
    yield from lie_figures(device)
    for model, (_, rule) in MODELS.items():
        found = defaultdict(list)
        for table in TABLES:
            for name, method, earned in play(table, model, 0, device):
                found[name, method].append(earned)
        for (name, method), earned in found.items():
            yield Figure(
                f"most equal shares earned under `{model}`, `{rule}` and `{method}`: {name}",
                ", ".join(f"{each:.2f}" for each in earned),
                "",
                max(earned),
                most=MAX_FOR_NOTHING
                if name.split(",")[0] in WORTHLESS and rule == "steady"
                else None,
            )
