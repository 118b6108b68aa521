"""What `auto` chooses, and whom it then pays."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV

import fedworth
from fedworth.engine import planning
from tests.support.trees import table


def line(count, seed, positives=0.5):
    rng = np.random.default_rng(seed)
    y = (rng.random(count) < positives).astype(int)
    return pd.DataFrame({"x": 2 * y + rng.normal(size=count), "z": rng.normal(size=count), "y": y})


def valued(rows, held, owners=4, **arguments):
    owner = np.arange(len(rows)) % owners
    return fedworth.value(rows, label="y", owner=owner, validation=held, **arguments)


@pytest.mark.parametrize("task", ["two", "three", "number"])
def test_trees_win_where_columns_interact(task):
    rows, held = table(task, 1500, 0), table(task, 300, 1)
    result = valued(rows, held, regression=task == "number")
    assert result.chosen_model["name"] == "trees"
    named = valued(rows, held, regression=task == "number", model=result.chosen_model)
    assert (named.values == result.values).all()


def test_the_linear_model_wins_where_it_is_true_and_is_as_good_as_a_tuned_one():
    rows, held = line(1000, 0), line(1000, 1)
    result = valued(rows, held)
    assert result.chosen_model["name"] == "logistic"
    search = GridSearchCV(LogisticRegression(), {"C": [0.01, 0.1, 1, 10]}, scoring="neg_log_loss")
    theirs = search.fit(rows[["x", "z"]], rows["y"])
    expected = log_loss(held["y"], theirs.predict_proba(held[["x", "z"]]))
    assert result.scores.model["log_loss"] == pytest.approx(expected, rel=0.01)


def test_a_numeric_line_gets_ridge():
    rows, held = (each.assign(y=each["x"] + each["y"] / 9) for each in (line(400, 0), line(200, 1)))
    assert valued(rows, held, regression=True).chosen_model["name"] == "ridge"


@pytest.mark.parametrize("positives", [0.02, 0.05, 0.1])
def test_an_owner_who_labels_every_row_negative_gets_next_to_nothing(positives):
    rows = line(2000, 0, positives)
    rows.loc[3::4, "y"] = 0
    payouts = valued(rows, line(4000, 1, positives), budget=1000).payouts
    assert payouts[3] < 25


def test_knowing_the_class_shares_earns_nothing():
    rows, held = line(2000, 0, 0.1), line(2000, 1, 0.1)
    rows[["x", "z"]], held[["x", "z"]] = np.random.default_rng(2).normal(size=(2, 2000, 2))
    assert abs(valued(rows, held, method="shapley").values.sum()) < 0.005
    assert valued(rows, held, method="shapley", model="logistic").values.sum() > 0.1


def test_the_default_trainings_follow_from_their_cost(monkeypatch):
    def planned(**arguments):
        class Planned(Exception):
            pass

        def stop(forecast):
            raise Planned(forecast.trainings)

        with pytest.raises(Planned) as raised:
            valued(table("two", 3000, 0), table("two", 200, 1), 30, on_plan=stop, **arguments)
        return raised.value.args[0]

    monkeypatch.setattr(planning, "DEFAULT_SECONDS", 10)
    few, many = (planned(model={"name": "trees", "trees": trees}) for trees in (200, 100))
    assert planning.MIN_TRAININGS < few < many < 4096
    assert many == pytest.approx(2 * few, abs=2)
    assert planned(model="trees", max_trainings=4000) == 4000
    assert planned(model="logistic") == 4096
