"""What a buyer is warned of, before an order and after it."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.datasets import load_breast_cancer, make_classification

import fedworth
from fedworth.valuation.payouts.caution import metric_step, validation_warnings

CANCER = load_breast_cancer(as_frame=True).frame.sample(frac=1, random_state=0)
TREES = {"name": "trees", "trees": 10, "depth": 2}


def value(frame, owners, held, **options):
    rows = frame[held:].assign(owner=np.resize(np.arange(owners), len(frame) - held))
    options |= {"label": "target", "owner": "owner", "validation": frame[:held], "budget": 1000}
    return fedworth.value(rows, **options)


def synthetic(rows, **options):
    features, labels = make_classification(rows, 6, **options)
    return pd.DataFrame(features).add_prefix("x").assign(target=labels)


@pytest.mark.parametrize(
    ("counts", "said"),
    [
        ([280, 120], []),
        ([3, 3], ["only 6 rows.*About 400 rows"]),
        ([396, 4], ["under 10 rows of the class 'b'.*or 3,000 in all"]),
        ([200, 0, 200], ["no row of the class 'b'"]),
        ([1, 0], ["only 1 row,", "no row of the class 'b'"]),
        ([200, 0, 0, 0, 0, 0], ["classes 'b', 'c', 'd' and 2 more"]),
    ],
)
def test_a_validation_set_is_judged_by_its_rows_of_each_class(counts, said):
    labels = np.repeat(np.arange(len(counts)), counts)
    warnings = validation_warnings(labels, "abcdef"[: len(counts)])
    assert len(warnings) == len(said)
    assert all(map(re.search, said, warnings))


def test_a_numeric_label_is_judged_by_its_rows_alone():
    assert validation_warnings(np.linspace(-1, 1, 400), ()) == []
    assert "only 6 rows" in validation_warnings(np.linspace(-1, 1, 6), ())[0]


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy", "recall"])
def test_a_step_is_what_the_weightiest_wrong_answer_costs(metric):
    labels, score = np.repeat([0, 1], [16, 4]), getattr(metrics, f"{metric}_score")
    worst = min(score(labels, labels ^ flip) for flip in np.eye(20, dtype=int))
    assert metric_step(metric, labels, 2, None) == pytest.approx(1 - worst)


@pytest.mark.parametrize("rule", ["steady", "proportional"])
def test_six_rows_never_split_a_budget_in_silence(rule):
    told = []
    result = value(CANCER, 4, 6, model="logistic", payout_rule=rule, on_plan=told.append)
    assert "only 6 rows" in told[0].warnings[0]
    assert told[0].warnings[0] in result.warnings


@pytest.mark.parametrize(("rule", "seed"), [("steady", 17), ("proportional", 23)])
def test_a_split_that_one_right_answer_decided_is_warned_of(rule, seed):
    frame = synthetic(500, weights=[0.85], random_state=seed)
    options = {"model": "logistic", "payout_rule": rule, "method": "loo"}
    result = value(frame, 3, 200, metric="balanced_accuracy", **options)
    assert sorted(result.payouts) == [0, 500, 500]
    assert any("A few validation rows decided" in each for each in result.warnings)
    assert not any("decided" in each for each in value(frame, 3, 200, **options).warnings)


def test_a_step_like_metric_that_many_rows_decide_needs_no_warning():
    frame = synthetic(700, random_state=0)
    options = {"model": "logistic", "metric": "accuracy", "payout_rule": "steady"}
    assert value(frame, 4, 400, **options).warnings == ()


def test_only_proportional_pay_hangs_on_the_validation_set_and_the_named_rows_mend_it():
    frame = synthetic(20_000, random_state=1)

    def warnings(held, **options):
        return value(
            pd.concat([frame[-held:], frame[:400]]), 4, held, model=TREES, **options
        ).warnings

    assert warnings(200) == ()
    (warning,) = warnings(200, payout_rule="proportional")
    assert "the payout rule `steady`" in warning
    enough = int(re.search(r"About ([\d,]+) rows", warning)[1].replace(",", ""))
    assert warnings(2 * enough, payout_rule="proportional") == ()
