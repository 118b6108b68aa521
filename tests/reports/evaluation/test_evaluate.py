import json
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy import stats
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression, Ridge

import fedworth
from fedworth.learning import Data
from fedworth.reports.evaluation.trial import Material

FEATURES, OWNERS = list("abcd"), ["north", "south", "$\\east$", "西", "wrong"]
LIGHT = {"label": "y", "owner": "site", "runs": 1, "flip": 0, "transfer": None, "methods": "loo"}


@pytest.fixture(scope="module")
def parts():
    """Rows to value, of which the last owner's have the wrong label; validation rows; test rows."""
    x, y = make_classification(460, 4, n_clusters_per_class=1, class_sep=0.8, random_state=1)
    frame = pd.DataFrame(x, columns=FEATURES).assign(y=y, site=np.resize(OWNERS, len(y)))
    rows = frame[:100].copy()
    rows.loc[rows.site == "wrong", "y"] ^= 1
    return rows, frame[100:260], frame[260:]


@pytest.fixture(scope="module")
def result(parts):
    rows, validation, test = parts
    methods = ["shapley", {"name": "delta", "band": "low"}, "classwise"]
    options = LIGHT | {"runs": 3, "flip": 0.2, "transfer": "ridge", "methods": methods}
    return fedworth.evaluate(rows, model="logistic", validation=validation, test=test, **options)


def encoded(frame, validation):
    scaled = (frame[FEATURES] - validation[FEATURES].mean()) / validation[FEATURES].std(ddof=0)
    return scaled.clip(-5, 5).assign(intercept=1).to_numpy()


def loop(parts, leaving, predict):
    """The test accuracy as owners leave, from a model fitted afresh each time."""
    rows, validation, test = parts
    scores = []
    for gone in range(len(leaving)):
        left = rows[~rows.site.isin(leaving[:gone])]
        guesses = predict(encoded(left, validation), left.y, encoded(test, validation))
        scores.append(np.mean(guesses == test.y))
    return [*scores, 0.5]


def logistic(x, y, new):
    return (
        LogisticRegression(C=1 / (0.1 * 100), fit_intercept=False, tol=1e-9).fit(x, y).predict(new)
    )


def ridge(x, y, new):
    return Ridge(0.1 * 100, fit_intercept=False).fit(x, np.eye(2)[y]).predict(new).argmax(1)


def test_curves_are_those_of_a_scikit_learn_loop(parts, result):
    for method, values in result.values.items():
        best = [result.players[at] for at in np.argsort(-values[0])]
        for found, predict in ((result, logistic), (result.transfer, ridge)):
            assert found.best_first[method][0] == pytest.approx(loop(parts, best, predict))
            assert found.worst_first[method][0] == pytest.approx(loop(parts, best[::-1], predict))


def test_values_are_those_of_fedworth_value(parts, result):
    rows, validation, _ = parts
    for method in ("shapley", "classwise"):
        options = {"label": "y", "owner": "site", "method": method, "model": "logistic"}
        alone = fedworth.value(rows, validation=validation, **options)
        assert result.values[method][0] == pytest.approx(alone.values)
        assert result.trainings[method][0] == alone.estimate.trainings
    assert result.players == alone.players
    assert result.methods == ("shapley", "delta:band=low", "classwise")


def test_the_figures_follow_from_the_curves_and_values(result):
    shapley, classwise = result.values["shapley"][0], result.values["classwise"][0]
    assert result.correlation[0, 2] == pytest.approx(stats.spearmanr(shapley, classwise).statistic)
    a = result.best_first["shapley"][0]
    assert result.wad["shapley"][0] == pytest.approx(sum((a[0] - a[j]) / j for j in range(1, 6)))
    document = json.loads(json.dumps(result.to_json(), allow_nan=False))
    assert document["removal"]["at_random"]["wad"]["mean"] < result.wad["shapley"].mean()
    assert document["transfer"]["model"] == "ridge"


def test_detection_values_the_owners_again_with_some_labels_flipped(parts, result):
    rows, validation, _ = parts
    for run, (name,) in enumerate(result.to_json()["mislabels"]["flipped"]):
        spoilt = rows.assign(y=np.where(rows.site == name, 1 - rows.y, rows.y))
        options = {"label": "y", "owner": "site", "method": "shapley", "model": "logistic"}
        values = fedworth.value(spoilt, validation=validation, **options).values
        assert result.flipped_values["shapley"][run] == pytest.approx(values)
        above = np.sum(values > values[result.players.index(name)])
        assert result.auc["shapley"][run] == pytest.approx(above / 4)


def test_among_rows_it_finds_mislabels_and_an_mlp_gains_from_the_values(parts):
    _, validation, test = parts
    options = {"label": "y", "ignore": "site", "methods": ["delta", "random"], "runs": 2}
    seen = []
    found = fedworth.evaluate(
        test[:60], validation=validation, max_trainings=500, on_progress=seen.append, **options
    )
    assert [each["name"] for each in found.chosen_models] == ["logistic"] * 2
    assert found.flipped.sum(1).tolist() == [12, 12]
    assert found.auc["delta"].mean() > 0.75 > found.auc["random"].mean()
    assert found.transfer.at_random[:, 0].min() > 0.8
    assert found.transfer.wad["delta"].mean() > found.transfer.wad["random"].mean()
    done = [each.trainings for each in seen]
    assert done == sorted(done)
    assert 0.95 * seen[0].planned < done[-1] <= seen[0].planned


def test_on_random_labels_the_best_rows_look_no_better_than_the_worst():
    rng = np.random.default_rng(0)
    rows, held = (
        pd.DataFrame(rng.normal(size=(n, 60))).assign(y=np.arange(n) % 2) for n in (80, 60)
    )
    options = LIGHT | {"owner": None, "runs": 5, "model": "logistic", "validation": held}
    honest, leaky = (fedworth.evaluate(rows, test=test, **options) for test in (None, held))
    gaps = [(each.worst_first["loo"] - each.best_first["loo"]).mean() for each in (honest, leaky)]
    assert gaps[0] < 0.08 < 0.2 < gaps[1]


@pytest.fixture(scope="module")
def curved(parts):
    """With a label that no line separates."""
    return [part.assign(y=(part.c.abs() > 0.5).astype(int)) for part in parts]


def test_auto_chooses_and_values_as_fedworth_value_does_whatever_the_test_rows(curved):
    rows, validation, test = curved
    alone = fedworth.value(rows, validation=validation, label="y", owner="site", method="loo")
    found, misled = (
        fedworth.evaluate(rows, validation=validation, test=each, **LIGHT)
        for each in (test, test.assign(y=(test.a > 0).astype(int)))
    )
    assert (found.model, alone.chosen_model["name"]) == ("auto", "trees")
    assert found.chosen_models == misled.chosen_models == (alone.chosen_model,)
    assert found.values["loo"][0] == pytest.approx(alone.values)
    assert found.at_random[0, 0] > 0.9


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_trees_are_retrained_from_the_validation_sets_shares_and_not_the_test_sets(
    curved, class_weight
):
    rows, validation, test = curved
    test = pd.concat([test[test.y == 0], test[test.y == 1][:10]])
    trees = {"name": "trees", "trees": 5, "depth": 2, "class_weight": class_weight}
    options = LIGHT | {"validation": validation, "test": test, "positive": 0}
    options |= {"test_metric": "average_precision" if class_weight else "brier"}
    valued = fedworth.evaluate(rows, model=trees, **options)
    second = fedworth.evaluate(rows, model="logistic", **options | {"transfer": trees}).transfer
    assert second.at_random == pytest.approx(valued.at_random)
    share = (validation.y.sum() + 0.5) / (len(validation) + 1)
    untrained = np.mean(test.y == 0) if class_weight else -np.mean((test.y - share) ** 2)
    assert valued.at_random[0, -1] == pytest.approx(untrained, abs=1e-4)


def test_a_guarantee_of_any_method_makes_auto_linear(curved):
    sure = {"name": "shapley", "guarantee": {"a": 0.1, "b": 0.05}}
    found = fedworth.evaluate(curved[0], **LIGHT | {"methods": ["loo", sure]})
    assert found.model == "logistic"


def test_a_numeric_label_can_be_tested_by_r2(parts):
    rows, validation, test = (part.assign(y=3 * part.a + part.b**2) for part in parts)
    options = LIGHT | {"validation": validation, "regression": True}
    r2, error = (
        fedworth.evaluate(rows, test=test, test_metric=metric, **options).at_random
        for metric in ("r2", None)
    )
    assert r2 == pytest.approx(1 + error * validation.y.var(ddof=0) / test.y.var(ddof=0))


@pytest.fixture
def numbered():
    """Sixty rows of three classes, whose one feature is the row's number."""
    rows = Data(torch.arange(60.0)[:, None], torch.tensor([0] * 40 + [1] * 14 + [2] * 6), 3)
    return Material(None, None, rows, np.arange(60) % 10, rows, None)


def test_each_run_tests_on_a_stratified_half_that_it_did_not_value_on(numbered):
    halves = set()
    for trial in map(numbered.trial, range(3)):
        valued_on, tested_on = (d.features[:, 0].tolist() for d in (trial.validation, trial.test))
        assert sorted(valued_on + tested_on) == list(range(60))
        assert trial.test.targets.bincount().tolist() == [20, 7, 3]
        halves.add(frozenset(tested_on))
    assert len(halves) == 3


@pytest.mark.parametrize(("share", "count"), [(0.001, 1), (0.3, 3), (0.999, 9)])
def test_every_row_of_a_mislabelled_player_gets_another_class(numbered, share, count):
    spoilt, flipped = numbered.trial(0).mislabelled(share)
    assert flipped.sum() == count
    assert (spoilt.data.targets != numbered.data.targets).tolist() == list(flipped[numbered.owners])
    assert set(spoilt.data.targets.tolist()) <= {0, 1, 2}


def test_regression_is_scored_by_squared_error_and_flips_nothing(parts):
    rows, validation, test = (part.assign(y=3 * part.a + part.b**2) for part in parts)
    options = LIGHT | {
        "flip": 0.2,
        "transfer": {"name": "ridge", "standardise": False},
        "model": "ridge",
    }
    found = fedworth.evaluate(rows, validation=validation, test=test, regression=True, **options)
    y, truth = ((p.y - validation.y.mean()) / validation.y.std(ddof=0) for p in (rows, test))
    raw = [part[FEATURES].assign(intercept=1) for part in (rows, test)]
    scaled = [encoded(part, validation) for part in (rows, test)]
    for evaluation, (x, new) in ((found, scaled), (found.transfer, raw)):
        guesses = Ridge(10, fit_intercept=False).fit(x, y).predict(new)
        assert evaluation.at_random[0, 0] == pytest.approx(-np.mean((guesses - truth) ** 2))
    assert (found.metric, found.flipped, found.auc) == ("squared_error", None, {})


def test_the_curves_of_replay_are_really_retrained_from_its_start(parts):
    rows, validation, test = parts
    start = fedworth.value(test, validation=validation, label="y", owner="site", model="mlp").model
    options = LIGHT | {"validation": validation, "test_metric": "log_loss", "start": start}
    replay, fedavg = (
        fedworth.evaluate(rows, model={"name": "mlp", "strategy": strategy}, **options)
        for strategy in ("replay", "fedavg")
    )
    assert replay.at_random == pytest.approx(fedavg.at_random, abs=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": []}, "one method or more"),
        ({"methods": ["delta", {"name": "delta", "band": "mid"}]}, "given twice"),
        ({"methods": ["loo", "tmc"], "max_trainings": 6}, "too few for the method `tmc`"),
        ({"flip": 1}, "`flip` must be"),
        ({"runs": 0}, "`runs` must be"),
        ({"transfer": "forest"}, "Unknown model"),
        ({"test_metric": "log_loss", "transfer": "ridge"}, "Unknown test metric"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_trained(parts, options, message):
    with pytest.raises(fedworth.InputError, match=message):
        fedworth.evaluate(parts[0], on_progress=pytest.fail, **LIGHT | options)


def test_a_failed_retraining_is_an_error_that_names_the_model(parts):
    options = LIGHT | {"transfer": {"name": "logistic", "max_rounds": 1}, "model": "ridge"}
    with pytest.raises(fedworth.TrainingError, match=r"retrain `logistic`.*did not converge"):
        fedworth.evaluate(parts[0], **options)


def test_one_player_is_refused(parts):
    with pytest.raises(fedworth.InputError, match="one player"):
        fedworth.evaluate(parts[0].assign(site="one"), **LIGHT)


def test_test_rows_that_the_values_have_seen_or_that_are_few_get_a_warning(parts, result):
    rows, validation, _ = parts
    for options, warning in (
        ({"validation": validation, "test": validation[::-1]}, "160 of 160 rows are also valued"),
        ({"test": rows}, "100 of 100 rows are also valued"),
        ({}, "Only 10 rows score the curves"),
    ):
        assert warning in " ".join(fedworth.evaluate(rows, **options, **LIGHT).warnings)
    assert not [text for text in result.warnings if "--test" in text]


@pytest.mark.filterwarnings("error")
def test_plots_are_drawn_whatever_the_players_are_called(result, tmp_path):
    paths = result.save_plots(tmp_path / "new" / "folder")
    assert {p.stem for p in paths} == {"removal", "transfer", "mislabels", "values", "correlation"}
    for path in paths:
        with Image.open(path) as image:
            pixels = np.asarray(image.convert("RGB"))
        # Axes and text are grey, so colour is data.
        assert (np.ptp(pixels, axis=2) > 50).mean() > 0.002
    assert "matplotlib.pyplot" not in sys.modules
    with pytest.raises(fedworth.InputError, match="Cannot write plots"):
        result.save_plots(paths[0])
