"""Rows as players: cross-fitting, the methods `knn` and `oob`, and more rows than a table shows."""

import csv
import io
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import fedworth
from fedworth import Evidence, InputError, recompute
from fedworth.engine import Settings
from fedworth.engine.local import folds, payouts
from fedworth.engine.local.folds import Folds
from fedworth.valuation import pool_methods
from tests.learning.test_neighbours import brute_force

TREES = {"name": "trees", "trees": 15, "depth": 3, "learning_rate": 0.3}


def table(rows, seed=0, flip=0.0):
    rng = np.random.default_rng(seed)
    x, flipped = rng.normal(size=(rows, 3)), rng.random(rows) < flip
    return {"x": x, "y": ((x[:, 0] + x[:, 1] > 0) ^ flipped).astype(int)}, flipped


def value(data, **arguments):
    return fedworth.value(data, label="y", **arguments)


def standardised(x, by):
    return ((x - by.mean(0)) / by.std(0)).clip(-5, 5)


def test_every_row_gets_a_value_by_default():
    result = value(table(30)[0], max_trainings=100)
    assert result.players == tuple(str(row) for row in range(1, 31))
    assert (result.folds, result.scores.rows) == (5, 30)
    assert not [each for each in result.warnings if "held out" in each]
    assert b"cross-fitted in 5 folds" in fedworth.report(result).to_html()


@pytest.mark.parametrize("named", [{"model": "logistic"}, {"model": {"l2": 0.5}}])
def test_a_released_model_holds_rows_out_and_says_so(named):
    data = table(30)[0]
    held = value(data, method="loo", **named)
    assert (len(held.players), held.folds) == (24, 0)
    assert "6 of 30 rows were held out to score on, and have no value" in " ".join(held.warnings)
    assert len(value(data, method="loo", cross_fit=True, **named).players) == 30


def test_evidence_of_a_hold_out_goes_on_as_one():
    data = table(30)[0]
    first = value(data, method="loo", model="logistic")
    assert value(data, method="loo", resume=first.estimate.evidence).values == pytest.approx(
        first.values
    )


def test_a_cross_fitted_utility_is_the_cross_validated_score():
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(20, 2)), rng.normal(size=20)
    model = {"name": "ridge", "l2": 0.05}
    result = value({"x": x, "y": y}, regression=True, method="loo", model=model, cross_fit=True)
    fold = Folds.dealt(y, 0).of_rows
    x, y = np.c_[standardised(x, x), np.ones(20)], (y - y.mean()) / y.std()

    def utility(inside):
        errors = []
        for each in range(5):
            own, scored = inside & (fold != each), fold == each
            weights = np.linalg.solve(x[own].T @ x[own] + 20 * 0.05 * np.eye(3), x[own].T @ y[own])
            errors += [*(x[scored] @ weights - y[scored])]
        return -np.mean(np.square(errors))

    expected = [utility(np.ones(20, bool)) - utility(np.arange(20) != row) for row in range(20)]
    assert result.values == pytest.approx(expected, abs=1e-6)


def test_folds_are_stratified_and_so_is_the_sample_of_many_rows(monkeypatch):
    labels = np.repeat([0, 1], [900, 100])
    assert np.bincount(Folds.dealt(labels, 0).of_rows[900:]).tolist() == [20] * 5
    monkeypatch.setattr(folds, "MAX_SCORED", 100)
    many = Folds.dealt(labels, 0)
    assert np.bincount((2 * labels + many.of_rows)[many.scored]).tolist() == [45, 45, 5, 5]
    result = value(table(300)[0], method="knn", model="logistic")
    assert (len(result.values), result.folds, result.scores.rows) == (300, 2, 100)
    assert result.values.all()


def test_cross_fitted_knn_is_the_shapley_value_for_the_other_folds():
    data = table(8, seed=2, flip=0.3)[0]
    result = value(data, method={"name": "knn", "k": 2})
    x, y = standardised(data["x"], data["x"]), data["y"]
    fold, expected = Folds.dealt(y, 0).of_rows, np.zeros(8)
    for row in range(8):
        others = fold != fold[row]
        expected[others] += brute_force(x[others], y[others], x[row], y[row], 2, classes=2) / 8
    assert result.values == pytest.approx(expected)
    assert result.estimate.exact


@pytest.mark.parametrize("method", ["knn", "oob"])
def test_an_owner_gets_the_sum_of_its_rows(method):
    data, owners = table(90, flip=0.1)[0], np.arange(90) % 3
    asked = {"validation": table(40, seed=1)[0], "method": method, "model": TREES}
    by_owner = value(data, owner=owners, **asked)
    assert by_owner.values == pytest.approx(np.bincount(owners, value(data, **asked).values))


def test_the_error_bars_of_knn_are_the_spread_between_validation_sets():
    data = table(40, flip=0.1)[0]
    asked = {"method": "knn", "model": {"name": "ridge", "standardise": False}}
    runs = [value(data, validation=table(100, seed, 0.1)[0], **asked) for seed in range(1, 21)]
    spread = np.linalg.norm(np.std([run.values for run in runs], axis=0, ddof=1))
    told = np.mean([np.linalg.norm(run.validation_stderr) for run in runs])
    assert told == pytest.approx(spread, rel=0.2)


@pytest.mark.parametrize("score", ["probability", "accuracy"])
def test_oob_scores_a_row_by_the_models_that_lack_it(score):
    from sklearn.neighbors import KNeighborsClassifier

    # One neighbour is always right on a row that it has seen. The odd row is wrong unless it is.
    x = np.r_[np.arange(20.0), 100 + np.arange(20.0), -30][:, None]
    data = {"x": x, "y": np.repeat([0, 1], [20, 21])}
    method = {"name": "oob", "bags": 6, "score": score}
    result = value(data, method=method, model=KNeighborsClassifier(1))
    assert 41 * result.values[-1] == pytest.approx(0, abs=1e-3)
    assert 41 * result.values[:-1] == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("method", ["knn", "oob"])
def test_flipped_labels_get_the_lowest_values_and_the_evidence_gives_them_again(method):
    (data, flipped), steps = table(400, flip=0.1), []
    result = value(data, method=method, model=TREES, budget=1000, on_progress=steps.append)
    assert roc_auc_score(flipped, -result.values) > 0.93
    assert sum(result.payouts) == 1000
    assert steps[-1].trainings == steps[-1].planned
    again = recompute(Evidence.from_bytes(result.estimate.evidence.to_bytes()))
    assert again.values.tolist() == result.values.tolist()
    assert again.total_stderr.tolist() == result.estimate.total_stderr.tolist()


@pytest.mark.parametrize("method", ["knn", "oob"])
def test_a_wild_numeric_label_gets_the_lowest_value(method):
    x = table(150)[0]["x"]
    y = x[:, 0] + 8 * (np.arange(150) == 7)
    assert value({"x": x, "y": y}, regression=True, method=method).values.argmin() == 7


@pytest.mark.parametrize("method", ["knn", "oob"])
def test_methods_that_read_rows_are_for_local_data_only(method):
    assert method not in pool_methods()
    with pytest.raises(InputError, match="never leave a node"):
        Settings.from_json({"method": method})
    with pytest.raises(InputError, match="reads single rows"):
        fedworth.estimate(lambda coalitions: coalitions.sum(1), 3, method)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "knn", "base": table(9)[0]}, "takes no base"),
        ({"method": "oob", "model": "private_ridge"}, "is there to hide"),
        ({"method": "oob", "model": "ridge"}, "gives no probabilities"),
        ({"method": {"name": "knn", "k": 0}}, "`k` must be"),
        ({"cross_fit": True, "owner": np.arange(30) % 3}, "Cross-fitting is for rows as players"),
        ({"cross_fit": True, "validation": table(9)[0]}, "Cross-fitting is for rows as players"),
        ({"cross_fit": "yes"}, "true or false"),
    ],
)
def test_what_does_not_go_together_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        value(table(30)[0], **arguments)


def test_an_argument_that_changes_no_value_gets_a_note():
    result = value(table(30)[0], method="knn", metric="auc", max_trainings=9)
    assert "The values of `knn` do not depend on `metric`, `max_trainings`." in result.warnings


@pytest.mark.parametrize("rule", ["proportional", "steady"])
@pytest.mark.parametrize("budget", [0, 77, 10**11 + 1])
def test_payouts_on_arrays_are_those_of_the_rule(monkeypatch, rule, budget):
    result = value(table(200, flip=0.2)[0], method="knn", payout_rule=rule, budget=budget)
    monkeypatch.setattr(payouts, "MANY", 0)
    split = result._payees.split(budget, result.estimate)
    assert [*split.weights.values()] == pytest.approx(result.weights * 1e12, abs=3)
    assert sum(split.payouts.values()) == budget
    slack = 0 if rule == "proportional" or budget < 100 else 2
    assert [*split.payouts.values()] == pytest.approx(result.payouts, abs=slack)
    harmful = replace(result.estimate, values=-1 - result.values)
    assert result._payees.split(budget, harmful).refund == budget


def test_a_report_of_many_rows_shows_both_ends_and_its_spreadsheet_has_all():
    result = value(table(6000, flip=0.1)[0], validation=table(50, 1)[0], method="knn", budget=10**6)
    page = fedworth.report(result).to_html().decode()
    assert page.count('<th scope="row"><bdi>') == 1000
    assert "5,000 more players" in page
    for row in (result.values.argmin(), result.values.argmax()):
        assert f"<bdi>{row + 1}</bdi>" in page
    lines = [*csv.DictReader(io.StringIO(fedworth.report(result).to_csv().decode("utf-8-sig")))]
    assert [float(line["value"]) for line in lines] == result.values.tolist()
    assert sum(round(100 * float(line["payout"])) for line in lines) == 10**6


def test_an_evaluation_compares_them_and_refuses_too_many_players():
    asked = {"label": "y", "methods": ["knn", "oob"], "runs": 1, "transfer": None}
    result = fedworth.evaluate(table(100)[0], **asked)
    assert [result.trainings[name].tolist() for name in ("knn", "oob")] == [[0], [24]]
    assert roc_auc_score(result.flipped[0], -result.flipped_values["oob"][0]) > 0.8
    with pytest.raises(InputError, match="5,600 players are more than the 5,000"):
        fedworth.evaluate(table(7000)[0], **asked)
