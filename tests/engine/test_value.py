import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.linear_model import LogisticRegression

import fedworth
from fedworth import InputError
from tests.support import games
from tests.support.reference import AGREEMENT, METHODS, reference


@pytest.fixture
def wine():
    frame = load_wine(as_frame=True).frame.sample(frac=1, random_state=0).reset_index(drop=True)
    frame["target"] = frame["target"].map(dict(enumerate("abc")))
    frame["lab"] = np.resize(["north", "south", "east", "west", "inland", "coast"], len(frame))
    return frame


def value(frame, **arguments):
    return fedworth.value(frame, **{"label": "target", "owner": "lab"} | arguments)


@pytest.mark.parametrize("name", ["heart", "wine"])
@pytest.mark.parametrize("method", METHODS)
def test_values_match_the_reference(shared, name, method):
    folder, expected = reference(shared, name)
    result = fedworth.value(
        folder / "train.csv",
        label=expected["label"],
        owner=expected["owner"],
        validation=folder / "validation.csv",
        method=METHODS[method],
        model="logistic",
    )
    values = dict(zip(result.players, result.values, strict=True))
    assert values == pytest.approx(expected["values"][method], abs=AGREEMENT)
    if method == "shapley":
        evidence = result.estimate.evidence
        names = ["+".join(sorted(np.array(result.players)[row])) for row in evidence.coalitions]
        utilities = dict(zip(names, evidence.utilities, strict=True))
        assert utilities == pytest.approx(expected["utilities"], abs=AGREEMENT)


def test_files_are_players_named_by_their_stem(wine, tmp_path):
    train, validation = wine[:140], wine[140:]
    paths = []
    for lab, rows in train.groupby("lab", sort=False):
        paths.append(tmp_path / f"{lab}.csv.gz")
        rows.drop(columns="lab").iloc[:, :: 1 if lab == "north" else -1].to_csv(
            paths[-1], index=False
        )
    by_files = value(paths, owner=None, validation=validation, ignore=["lab"])
    by_column = value(train, validation=validation)
    assert by_files.players == by_column.players
    assert by_files.values == pytest.approx(by_column.values, abs=1e-6)
    assert sum(value(paths, owner=None).rows) == 112


def test_a_fault_in_one_of_several_files_names_its_row(wine, tmp_path):
    wine = wine.drop(columns="lab").astype({"ash": object})
    wine[:90].to_csv(tmp_path / "good.csv", index=False)
    for row in range(5):
        bad = wine[90:].copy()
        bad.loc[90 + row, "ash"] = "plenty"
        bad.to_csv(tmp_path / "bad.csv", index=False)
        with pytest.raises(InputError, match=rf"bad\.csv, row {row + 2}, column .ash."):
            value([tmp_path / "good.csv", tmp_path / "bad.csv"], owner=None)


def test_rows_are_players_numbered_from_one_after_a_stratified_fifth_is_held_out(wine):
    frame = wine[:50].drop(columns="lab")
    asked = {"owner": None, "method": "loo", "cross_fit": False}
    first, again, other = (value(frame, seed=seed, **asked) for seed in (1, 1, 2))
    kept = frame["target"].iloc[[int(player) - 1 for player in first.players]]
    assert (kept.value_counts() - 0.8 * frame["target"].value_counts()).abs().max() < 1
    assert first.players == again.players != other.players


def test_wrong_labels_earn_nothing_and_the_budget_is_split_to_the_cent(wine):
    wrong = wine["lab"] == "west"
    validation = wine[140:].copy()
    wine.loc[wrong, "target"] = wine.loc[wrong, "target"].map({"a": "b", "b": "c", "c": "a"})
    result = value(wine[:140], validation=validation, budget=100_001)
    payouts = dict(zip(result.players, result.payouts, strict=True))
    assert payouts.pop("west") == 0
    assert sum(payouts.values()) == 100_001
    assert min(payouts.values()) > 0


def test_the_delivered_model_is_trained_on_the_paid_and_survives_its_file(wine):
    train, validation = wine[:140].copy(), wine[140:]
    train.loc[train["lab"] == "west", "target"] = "a"
    model = fedworth.load_model(
        value(train, validation=validation, model="logistic").model.to_bytes()
    )

    def encoded(frame):
        numbers, basis = (f.drop(columns=["target", "lab"]) for f in (frame, validation))
        return np.c_[
            ((numbers - basis.mean()) / basis.std(ddof=0)).clip(-5, 5), np.ones(len(frame))
        ]

    paid = train[train["lab"] != "west"]
    expected = LogisticRegression(C=1 / 14, fit_intercept=False, tol=1e-10)
    expected.fit(encoded(paid), paid["target"])
    assert model.parameters["weight"].numpy() == pytest.approx(expected.coef_[:, :-1], abs=3e-5)
    predicted = model.predict(validation.drop(columns="target"))
    assert predicted.tolist() == expected.predict(encoded(validation)).tolist()
    with pytest.raises(InputError, match="not a safetensors file"):
        fedworth.load_model(b"something else")


def test_no_positive_value_pays_nobody_and_delivers_nothing(wine):
    validation = wine[140:].assign(target=wine["target"].map({"a": "b", "b": "c", "c": "a"}))
    result = value(wine[:140], validation=validation, budget=500)
    assert (sum(result.payouts), result.model) == (0, None)
    assert "nobody is paid" in result.warnings[-1]


def test_large_owners_on_sites_of_their_own_get_the_same_values(wine, monkeypatch):
    arguments = {"method": "classwise", "max_trainings": 200, "model": "logistic"}
    shared_site = value(wine, **arguments)
    monkeypatch.setattr("fedworth.learning.linear.model.LinearModel.rows_per_site", 24)
    assert value(wine, **arguments).values == pytest.approx(shared_site.values)


def test_rows_as_players_need_a_quarter_of_the_trainings_of_the_papers_estimator():
    frame = load_breast_cancer(as_frame=True).frame.sample(frac=1, random_state=0)
    arguments = {"label": "target", "validation": frame[-114:], "precision": 0, "model": "logistic"}

    def values(trainings, estimator="stratified", seed=0):
        method = {"name": "delta", "estimator": estimator}
        return fedworth.value(
            frame[:100], method=method, max_trainings=trainings, seed=seed, **arguments
        ).values

    truth = values(20_000, seed=1)
    assert games.relative_error(values(2500), truth) < games.relative_error(
        values(10_000, "pairs"), truth
    )


def test_the_plan_comes_first_and_progress_ends_on_it(wine):
    events = []
    result = value(wine, method="shapley", on_plan=events.append, on_progress=events.append)
    assert (events[0].exact, events[0].trainings, events[1].trainings) == (True, 64, 0)
    assert events[-1].trainings == result.estimate.trainings == 64
    assert events[0].rounds / 2 < result.rounds < events[0].rounds * 2


def test_a_run_resumes_on_the_same_data_and_on_no_other(wine):
    arguments = {"method": "shapley", "precision": 0}
    earlier = value(wine, max_trainings=30, **arguments).estimate.evidence
    seen = []
    resumed = value(wine, resume=earlier, on_progress=seen.append, **arguments)
    assert (seen[0].trainings, seen[-1].trainings, resumed.estimate.trainings) == (30, 64, 64)
    assert sorted(each.trainings for each in seen) == [each.trainings for each in seen]
    wine.loc[3, "ash"] += 0.01
    with pytest.raises(InputError, match="of another game"):
        value(wine, resume=earlier, **arguments)


def test_a_guarantees_constants_are_derived_and_bound_every_marginal(wine):
    method = {"name": "shapley", "guarantee": {"a": 0.1, "b": 0.05}}
    result = value(wine, method=method, model={"name": "logistic", "average": "coalition"}).estimate
    guarantee = result.evidence.method.guarantee
    assert result.guaranteed
    assert (guarantee.lipschitz**2, guarantee.convexity) == pytest.approx((2, 0.05))
    assert guarantee.kernel_bound**2 >= 13 * 25 + 1
    with pytest.raises(InputError, match="lacks lipschitz"):
        value(wine, method=method, metric="accuracy")


def test_a_guarantee_counts_the_orders_that_the_model_really_takes(wine):
    constants = dict.fromkeys(("lipschitz", "smoothness", "steps", "loss_bound"), 10)
    guarantee = {"a": 0.1, "b": 0.05, "theorem": "convex_sgd", "expected_utility": True} | constants
    model = {"name": "mlp", "rounds": 1, "orders": 3}
    result = value(wine, method={"name": "shapley", "guarantee": guarantee}, model=model)
    assert not result.estimate.guaranteed
    assert "orders, not of 3" in " ".join(result.warnings)
    claimed = {"name": "shapley", "guarantee": guarantee | {"orders": 10**6}}
    with pytest.raises(InputError, match="the model takes 3"):
        value(wine, method=claimed, model=model)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"label": "grape"}, "no column .grape."),
        ({"owner": "target"}, "both the label and the owner"),
        ({"method": "classwise", "metric": "log_loss"}, "accuracy, f1"),
        ({"metric": "squared_error"}, "`squared_error` needs a number under the model.*`brier`"),
        ({"device": "tpu"}, "auto, cpu, cuda"),
        ({"budget": 9.99}, "`budget` must be a whole number"),
        ({"validation": pd.DataFrame({"target": ["a"]})}, "no column to learn from"),
    ],
)
def test_bad_arguments_name_their_cause(wine, arguments, cause):
    with pytest.raises(InputError, match=cause):
        value(wine, **arguments)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_asking_for_a_missing_gpu_is_a_clear_error(wine):
    with pytest.raises(InputError, match="Use the device `cpu` or `auto`"):
        value(wine, device="cuda")


def test_arrays_with_an_owner_for_each_row_give_the_values_of_a_frame(wine):
    arrays = {"x": wine.drop(columns=["target", "lab"]).to_numpy(), "y": wine.target.to_numpy()}
    result, expected = fedworth.value(arrays, label="y", owner=wine.lab.to_numpy()), value(wine)
    assert result.players == expected.players
    assert result.values == pytest.approx(expected.values, abs=1e-6)
    with pytest.raises(InputError, match="178"):
        fedworth.value(arrays, label="y", owner=["north", "south"])
