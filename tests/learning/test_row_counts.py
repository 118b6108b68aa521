"""A node's replies are held to its count of rows."""

from dataclasses import replace

import pytest
import torch

from fedworth.engine import Preparation, Settings
from fedworth.engine.players import PlayerCells, split_into_players
from fedworth.learning import Cohort, in_process
from fedworth.learning.faults import SiteError
from fedworth.learning.trees import site as tree_sites
from tests.support.live import Wrapped
from tests.support.trees import conformed

TREES = {"name": "trees", "trees": 1, "depth": 2, "bins": 16}
BALANCED = {"class_weight": "balanced"}
MODELS = [
    *((task, {"model": model}) for task in ("two", "three") for model in ("logistic", "ridge")),
    *((task, {"model": TREES}) for task in ("two", "three", "number")),
    *((task, {"model": m} | BALANCED) for task in ("two", "three") for m in ("logistic", TREES)),
    *((task, {"model": {"name": "logistic", "prior": True}}) for task in ("two", "three")),
    ("number", {"model": "ridge"}),
]
SUMMED = ("losses", "gradients", "squares", "products", "sums")


def train(task, asked, change=lambda name, array: array, owners=(0, 1, 2), weight=1, rare=False):
    """Three sites of 60 rows, of which the second changes its arrays.

    With None for `owners`, rows are players. With `rare`, one validation row has the last class.
    """
    rows, held = conformed(task, 180)
    settings = Settings.from_json(asked, regression=task == "number")
    prepared = Preparation.fit(settings, held, None, torch.device("cpu"))
    model, data, validation = prepared.settings.model, prepared.encode(rows), prepared.validation
    if rare and data.classes:
        last = validation.targets == data.classes - 1
        validation = validation.take(~last | (last.cumsum(0) == 1))
    sites, held = [], []
    for number in range(3):
        part, own = data.take(slice(number, None, 3)), torch.arange(number, 180, 3)
        own = torch.full_like(own, owners[number]) if owners else own
        cells, counts, places = split_into_players(own, part, settings.by_class)
        sites.append(model.site(part, places))
        held.append((cells, counts))
    sites[1] = Wrapped(sites[1], lambda _, reply: {k: change(k, v) for k, v in reply.items()})
    players = PlayerCells.of(cell for cells, _ in held for cell in cells)
    holdings = [replace(players.holding("site", *each), weight=weight) for each in held]
    cohort = Cohort(holdings, in_process(sites), torch.device("cpu"), 2**22, 180)
    some = torch.eye(cohort.n_players, dtype=torch.bool)[:6]
    members = torch.cat([some, ~some])
    return model.trainer(cohort, validation, 0).utilities(members, lambda outputs: outputs)


def blamed(*arguments):
    with pytest.raises(SiteError, match="do not fit its count of rows") as caught:
        train(*arguments)
    return list(caught.value.faults)


@pytest.mark.parametrize(("task", "asked"), MODELS, ids=str)
@pytest.mark.parametrize("factor", [0, 2])
def test_doubled_replies_and_zeros_are_traced_to_their_site(task, asked, factor):
    assert blamed(task, asked, lambda name, v: v * factor if name in SUMMED else v) == [1]


@pytest.mark.parametrize(
    ("model", "scaled"),
    [
        ("logistic", "losses"),
        ("logistic", "gradients"),
        ("ridge", "squares"),
        ("ridge", "products"),
    ],
)
def test_so_is_one_array_that_is_half_as_large_again(model, scaled):
    assert blamed("three", {"model": model}, lambda k, v: v * 1.5 if k == scaled else v) == [1]


@pytest.mark.parametrize("name", ["squares", "products"])
def test_moments_beyond_the_encodings_clip_are_traced(name):
    def first_is_large(key, array):
        return array.index_fill(1, torch.tensor(0), 60 * 26.0) if key == name else array

    assert blamed("two", {"model": "ridge"}, first_is_large) == [1]


@pytest.mark.parametrize(("task", "asked"), MODELS, ids=str)
def test_honest_sites_are_never_blamed(task, asked):
    layouts = [{"owners": (0, 1, 1)}, {"owners": None}, {"weight": 0.3}, {"weight": 1e-5}]
    for layout in layouts:
        assert train(task, asked, **layout).isfinite().all()
        assert train(task, asked, **layout, rare=True).isfinite().all()
    if task != "number":
        assert train(task, asked | {"method": "classwise"}).isfinite().all()


def test_the_rows_of_all_a_sites_shards_are_counted(monkeypatch):
    whole = train("three", {"model": TREES})
    monkeypatch.setattr(tree_sites, "MAX_SHARD_ROWS", 25)
    assert train("three", {"model": TREES}).equal(whole)
