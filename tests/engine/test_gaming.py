"""What an owner gains by gaming a local valuation, and what the buyer is warned of."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import fedworth
from tests.support.trees import table

LOADERS = {"cancer": load_breast_cancer, "digits": load_digits, "wine": load_wine}
POT = 100_000
NETWORK = {"name": "mlp", "hidden": 4, "rounds": 2, "batch_size": 4096}


@cache
def deal(name="cancer", seed=0):
    """The rows of six equal owners, `a` to `f`, and a validation set."""
    frame = LOADERS[name](as_frame=True).frame.sample(frac=1, random_state=seed)[:480]
    cut = len(frame) // 8 * 6
    return frame[:cut].assign(owner=np.resize(list("abcdef"), cut)), frame[cut:]


def value(parts, validation, **options):
    options = {"label": "target", "owner": "owner", "budget": POT} | options
    return fedworth.value(pd.concat(parts), validation=validation, **options)


def paid(result):
    return dict(zip(result.players, result.payouts, strict=True))


def copies_of(own, seed):
    numbers = own.drop(columns=["target", "owner"])
    noise = np.random.default_rng(seed).normal(0, 0.1, numbers.shape) * numbers.std().to_numpy()
    return [
        pd.concat([own, own]).assign(owner="repeated"),
        own.assign(owner="exact"),
        own.sample(frac=1, random_state=seed).assign(owner="shuffled"),
        (numbers + noise).assign(target=own.target, owner="noised"),
    ]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("name", LOADERS)
def test_copies_gain_nothing_flipped_labels_earn_nothing_and_the_honest_are_paid(name, seed):
    rows, held = deal(name, seed)
    own, others = rows[rows.owner == "a"], rows[rows.owner != "a"]
    flipped = own.assign(target=(own.target + 1) % rows.target.nunique())
    for method in ("delta", "shapley"):
        options = {"method": method, "model": "logistic"}
        honest = paid(value([own, others], held, **options))
        assert min(honest.values()) > 0
        assert paid(value([flipped, others], held, **options))["a"] == 0

        gamed = value([own, others, *copies_of(own, seed)], held, merge_copies=True, **options)
        assert gamed.copies == (("a", "exact", "shuffled", "noised", "repeated"),)
        earned = [paid(gamed)[each] for each in gamed.copies[0]]
        assert (sum(earned), sum(gamed.payouts)) == (honest["a"], POT)
        assert max(earned) - min(earned) <= 1


def test_unmerged_a_copy_does_pay():
    rows, held = deal()
    gamed = paid(value([rows, rows[rows.owner == "a"].assign(owner="z")], held, model="logistic"))
    assert gamed["a"] + gamed["z"] > 1.4 * paid(value([rows], held, model="logistic"))["a"]


@pytest.mark.parametrize(
    "options",
    [
        {"model": "ridge"},
        {"model": NETWORK},
        {"model": {**NETWORK, "name": "cnn"}},
        {"model": LogisticRegression()},
        {"method": "classwise"},
    ],
    ids=["ridge", "mlp", "cnn", "estimator", "classwise"],
)
def test_a_group_has_the_value_of_its_original_under_every_model(options):
    rows, held = deal()
    rows, seen = rows[rows.owner < "d"], []
    copies = copies_of(rows[rows.owner == "c"], 0)
    gamed = value([rows, *copies], held, merge_copies=True, on_estimate=seen.append, **options)
    a, b, c = value([rows], held, **options).values
    assert gamed.values == pytest.approx([a, b, *[c / 5] * 5], abs=1e-6)
    assert len(seen[-1].values) == len(gamed.rows) == 7
    assert any("trained on the rows of c" in each for each in gamed.warnings)


def test_files_are_compared_before_a_fifth_is_held_out(tmp_path):
    rows, _ = deal()
    parts = {name: part.drop(columns="owner") for name, part in rows.groupby("owner")}
    paths = [tmp_path / f"{name}.csv" for name in "abcz"]
    for path, name in zip(paths, "abca", strict=True):
        parts[name].to_csv(path, index=False)
    result = fedworth.value(paths, label="target", merge_copies=True)
    assert result.copies == (("a", "z"),)
    # The copy's held-out rows are among those that `a` trains on, so they may not be scored.
    held = 3 * len(parts["a"]) - sum(result.rows[:3])
    correct = fedworth.value(paths, label="target", merge_copies=True, metric="accuracy")
    counts = correct.estimate.evidence.utilities * held
    assert counts == pytest.approx(counts.round())


def test_rows_as_players_are_never_merged():
    rows, held = deal()
    twins = pd.concat([rows[:3]] * 2).drop(columns="owner")
    assert value([twins], held, owner=None, merge_copies=True).copies == ()


def test_private_ridge_says_that_it_cannot_look_for_copies():
    rows, held = deal("wine")
    result = value([rows], held, model="private_ridge", merge_copies=True)
    assert any("not looked for" in each for each in result.warnings)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "classwise"},
        {"model": {"average": "coalition"}},
        {"model": {"C": 0.1}},
        {"model": "ridge"},
        {"model": NETWORK},
        {"model": NETWORK | {"strategy": "replay"}},
    ],
    ids=str,
)
def test_under_a_cap_repeated_rows_have_the_value_of_the_rows_once(options):
    rows, held = deal()
    rows = rows[rows.owner < "d"]
    own = rows[rows.owner == "a"]
    capped = value([rows, own, own], held, weight_cap=len(own), **options)
    assert capped.values == pytest.approx(value([rows], held, **options).values, abs=2e-5)


def test_under_a_cap_a_sequential_owner_moves_the_model_by_its_weight():
    rows, held = deal()
    own, model = rows[rows.owner == "a"], NETWORK | {"strategy": "sequential"}
    capped = value([own], held, weight_cap=len(own) // 2, model=model | {"learning_rate": 0.2})
    slower = value([own], held, model=model | {"learning_rate": 0.1})
    assert capped.values == pytest.approx(slower.values, abs=1e-6)


def test_under_a_cap_an_estimator_is_fitted_on_no_more_rows():
    rows, held = deal()
    result = value([rows[rows.owner == "a"]], held, weight_cap=20, model=KNeighborsClassifier(3))
    assert result.model.parameters["estimator"].n_samples_fit_ == 20


def test_under_a_cap_a_private_release_is_weighed_down_too():
    rows, held = (each.filter(regex="mean (radius|texture)|target|owner") for each in deal())
    own, model = rows[rows.owner == "a"], {"name": "private_ridge", "epsilon": 1e8}
    capped = value([rows, own, own], held, weight_cap=len(own), model=model)
    assert capped.values == pytest.approx(value([rows], held, model=model).values, abs=1e-3)


@pytest.mark.parametrize("options", [{"weight_cap": 0}, {"weight_cap": 1.5}, {"merge_copies": 1}])
def test_a_wrong_defence_is_named(options):
    rows, held = deal("wine")
    with pytest.raises(fedworth.InputError, match=next(iter(options))):
        value([rows], held, **options)


def test_the_buyer_is_warned_of_values_unfit_to_split_money_on():
    rows, held = deal()
    assert value([rows], held, model="logistic").warnings == ()
    small, useless = value([rows], held, model={"l2": 1000}).warnings
    assert "no better than a constant answer" in useless
    assert "too small" in small
    by_row = [rows[:60].drop(columns="owner")]
    options = {"owner": None, "method": "shapley", "metric": "accuracy", "max_trainings": 400}
    assert any("too uncertain" in each for each in value(by_row, held, **options).warnings)
    classwise = value([rows[rows.owner < "c"]], held, method="classwise")
    assert any("mislabelled" in each for each in classwise.warnings)


@pytest.mark.parametrize("method", ["delta", "shapley", "classwise"])
def test_under_steady_worthless_rows_earn_under_a_tenth_of_a_share(method):
    frame, rng = table("two", 1200, 0), np.random.default_rng(0)
    own, others, held = frame[:200], frame[200:800], frame[800:]
    worthless = [
        own.assign(y=rng.permutation(own.y)),
        pd.DataFrame({name: rng.choice(own[name], 200) for name in own}),
        own.assign(**{name: own[name].mode()[0] for name in own if name != "y"}),
    ]
    options = {"label": "y", "owner": np.arange(800) // 200, "method": method}
    trees = {"name": "trees", "trees": 10, "depth": 3, "learning_rate": 0.3}
    for rows in worthless:
        first, *honest = value([rows, others], held, model=trees, **options).payouts
        assert first < POT / 4 / 10
        assert min(honest) > POT / 4
