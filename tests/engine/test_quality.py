"""What a result says of the delivered model, and the options that choose its score."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import fedworth

TREES = {"name": "trees", "trees": 20, "depth": 2}


def sample(seed, count, share=0.5, names=("no", "yes"), signal=2):
    rng = np.random.default_rng(seed)
    y = (rng.random(count) < share).astype(int)
    x = signal * y + rng.normal(size=count)
    return pd.DataFrame({"x": x, "y": np.array(names)[y], "site": np.arange(count) % 4})


def value(rows, held, **arguments):
    return fedworth.value(rows, label="y", owner="site", validation=held, **arguments)


def about_the_model(result):
    return " ".join(text for text in result.warnings if "delivered model" in text)


@pytest.mark.parametrize("model", ["auto", "logistic", "ridge", TREES, "mlp"])
def test_the_scores_are_scikit_learns_of_the_delivered_models_predictions(model):
    held = sample(1, 200, 0.3)
    result = value(sample(0, 200, 0.3), held, model=model, metric="f1", positive="no")
    predicted = result.model.predict(held[["x"]])
    expected = {
        "f1": metrics.f1_score(held.y, predicted, pos_label="no"),
        "accuracy": metrics.accuracy_score(held.y, predicted),
        "balanced_accuracy": metrics.balanced_accuracy_score(held.y, predicted),
    }
    scores = result.scores
    assert scores.model.keys() == scores.baseline.keys() == {*expected, "auc"}
    assert {name: scores.model[name] for name in expected} == pytest.approx(expected)
    assert scores.gain == pytest.approx(scores.model["f1"] - scores.baseline["f1"])
    assert (scores.rows, about_the_model(result)) == (200, "")


def test_errors_of_a_number_are_in_the_labels_unit_beside_those_of_its_mean():
    rows, held = (sample(seed, 200).assign(y=lambda f: 50 * f.x**2 + 7) for seed in (0, 1))
    result = value(rows, held, regression=True)
    for scores, predicted in (
        (result.scores.model, result.model.predict(held[["x"]])),
        (result.scores.baseline, np.full(200, held.y.mean())),
    ):
        expected = {
            "squared_error": metrics.mean_squared_error(held.y, predicted),
            "mae": metrics.mean_absolute_error(held.y, predicted),
            "r2": metrics.r2_score(held.y, predicted),
        }
        assert scores == pytest.approx(expected, rel=1e-4, abs=1e-6)


def test_a_score_that_one_class_leaves_undefined_is_none():
    held = sample(1, 100)
    scores = value(sample(0, 100), held[held.y == "yes"], model="logistic").scores
    assert scores.model["auc"] is None
    assert ("AUC", "–", "–") in scores.table()


@pytest.mark.parametrize(
    ("arguments", "warning"),
    [
        ({"model": "logistic"}, "no better than a constant answer, in log loss"),
        (
            {"model": "logistic", "metric": "accuracy", "method": "shapley"},
            "a constant answer, in acc",
        ),
        ({"model": "ridge"}, "no better than a constant answer, in squared error"),
        ({"model": {"name": "logistic", "C": 1}}, "answers 'yes' for every validation row"),
        ({"model": {"name": "logistic", "prior": True}}, "answers 'yes' for every validation row"),
    ],
)
def test_a_model_that_answers_yes_to_every_row_is_warned_of(arguments, warning):
    signal = 0.8 if "every" in warning else 0
    rows, held = (sample(seed, 400, 0.95, signal=signal) for seed in (0, 1))
    result = value(rows, held, **arguments)
    assert set(result.model.predict(held[["x"]])) == {"yes"}
    assert warning in about_the_model(result)


def test_a_model_that_is_no_better_than_the_buyers_own_is_warned_of():
    # Class-wise values are positive even where an owner only does harm.
    rows, base = sample(0, 200, signal=0), sample(2, 40, signal=3)
    result = value(rows, sample(1, 200, signal=3), base=base, method="classwise", model="trees")
    assert result.scores.gain < 0
    assert "no better than its baseline, in accuracy" in about_the_model(result)


def test_f1_of_a_positive_class_pays_the_same_whatever_the_classes_are_called():
    def run(names, **positive):
        rows, held = (sample(seed, 400, 0.2, names) for seed in (0, 1))
        return value(
            rows,
            held,
            metric="f1",
            budget=1000,
            method="shapley",
            payout_rule="proportional",
            **positive,
        )

    yes, fraud = run(("no", "yes"), positive="yes"), run(("ok", "fraud"), positive="Fraud")
    unnamed = run(("ok", "fraud"))
    assert yes.payouts == fraud.payouts != unnamed.payouts
    assert "scores the class 'ok'" in " ".join(unnamed.warnings)
    assert "scores the class" not in " ".join(fraud.warnings)


@pytest.mark.parametrize("model", ["auto", "logistic", TREES])
def test_balanced_classes_raise_the_recall_of_a_rare_one(model):
    rows, held = (sample(seed, 1000, 0.04, signal=1.5) for seed in (0, 1))
    plain, balanced = (
        value(rows, held, model=model, class_weight=weight).model.predict(held[["x"]])
        for weight in (None, "balanced")
    )
    rare = (held.y == "yes").to_numpy()
    assert np.mean(plain[rare] == "yes") < 0.3 < 0.55 < np.mean(balanced[rare] == "yes")


@pytest.mark.parametrize("model", ["logistic", TREES])
def test_a_balanced_class_that_the_validation_set_lacks_does_not_outweigh_the_others(model):
    rows, held = sample(0, 400), sample(1, 400)
    rows.loc[:19, "y"] = "other"
    result = value(rows, held, model=model, class_weight="balanced")
    assert (result.weights > 0).all()
    assert result.scores.model["accuracy"] > 0.8
    chances, classes = result.model.predict_proba(held), result.model.classes
    weights = 1 / held.y.map(held.y.value_counts())
    loss = np.average(-np.log(chances[range(400), held.y.map(classes.index)]), weights=weights)
    assert result.scores.model["log_loss"] == pytest.approx(loss, rel=0.01)


def test_an_owner_whom_only_its_log_loss_leaves_unpaid_is_named():
    rows, held = sample(0, 400, 0.3), sample(1, 400, 0.3)
    rows.loc[rows.site == 3, "y"] = "yes"
    options = {"model": "logistic", "metric": "recall", "payout_rule": "steady"}
    result = value(rows, held, **options)
    assert result.values.argmax() == 3
    assert result.weights[3] == 0
    assert "no weight to '3', despite a positive value" in " ".join(result.warnings)
    alone = value(rows[rows.site == 3], held, budget=100, **options)
    assert alone.warnings[-1] == "No weight is positive, so nobody is paid."


OF_CLASSES = "log_loss, accuracy, balanced_accuracy, f1, auc, recall, average_precision, brier"


@pytest.mark.parametrize(
    ("arguments", "ending"),
    [
        ({"metric": "best"}, f"one of: {OF_CLASSES}."),
        (
            {"metric": "r2"},
            f"has classes. Choose one of: {OF_CLASSES}. Or, if the label is a number, ask for "
            "regression.",
        ),
        ({"metric": "best", "regression": True}, "one of: squared_error, mae, r2."),
        ({"metric": "auc", "regression": True}, "number. Choose one of: squared_error, mae, r2."),
        ({"metric": "brier", "model": "ridge"}, "f1, auc, recall, average_precision."),
        ({"positive": 1, "regression": True}, "needs classes, and the label `y` is a number."),
        ({"class_weight": "balanced", "regression": True}, "the label `y` is a number."),
        ({"class_weight": "equal"}, "one of: balanced."),
    ],
)
def test_an_error_offers_only_what_fits_the_task(arguments, ending):
    rows = sample(0, 40, names=(0, 1))
    with pytest.raises(fedworth.InputError) as refusal:
        value(rows, rows, **arguments)
    assert str(refusal.value).endswith(ending)


@pytest.mark.parametrize(
    "arguments",
    [
        {"metric": "auc"},
        {"metric": "average_precision", "positive": 0},
        {"metric": "r2", "regression": True},
    ],
)
def test_a_metric_that_the_validation_set_leaves_undefined_is_refused_before_tuning(arguments):
    rows = sample(0, 40, names=(0, 1))
    with pytest.raises(fedworth.InputError, match="undefined on this validation set"):
        value(rows, rows[rows.y == 1], on_tuning=pytest.fail, **arguments)


def test_a_positive_class_that_does_not_exist_is_refused():
    with pytest.raises(fedworth.InputError, match=r"'maybe' is none of .*no.*yes"):
        value(sample(0, 40), sample(1, 40), positive="maybe")
