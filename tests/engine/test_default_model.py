"""Where the default, `auto`, must take a linear model though trees would do better."""

import numpy as np
import pandas as pd
import pytest

import fedworth

X = np.random.default_rng(0).normal(size=(400, 2))
FRAME = pd.DataFrame(X, columns=["a", "b"]).assign(
    y=(np.abs(X[:, 0] - 0.3) > 0.7).astype(int), site=np.arange(400) % 5
)
RELEASED = {
    "name": "logistic",
    "l2": 0.1,
    "average": "all",
    "standardise": True,
    "max_rounds": 1000,
}


def value(rows=FRAME[:250], **arguments):
    given = {"label": "y", "owner": "site", "validation": FRAME[250:]}
    return fedworth.value(rows, **given | arguments)


def test_trees_are_chosen_after_a_notice_and_naming_them_repeats_the_values():
    events = []
    result = value(on_tuning=lambda: events.append("tuning"), on_plan=events.append)
    assert (events[0], len(events), result.chosen_model["name"]) == ("tuning", 2, "trees")
    again = value(model=result.chosen_model, on_tuning=pytest.fail)
    assert again.values.tolist() == result.values.tolist()


@pytest.mark.parametrize(("regression", "name"), [(False, "logistic"), (True, "ridge")])
def test_a_parameter_without_a_name_is_the_first_releases_models(regression, name):
    bare, named = (value(model=model, regression=regression) for model in ({"l2": 0.1}, name))
    assert bare.chosen_model == named.chosen_model
    assert bare.values.tolist() == named.values.tolist()


def test_a_guarantee_gets_the_model_that_its_theorem_is_for():
    result = value(method={"name": "shapley", "guarantee": {"a": 0.1, "b": 0.05}})
    assert result.estimate.guaranteed
    assert result.chosen_model == RELEASED


def test_rows_as_players_get_a_tuned_linear_model():
    model = value(FRAME[:60], owner=None, ignore="site", method="loo").chosen_model
    assert (model["name"], model["prior"]) == ("logistic", True)


def test_images_get_a_tuned_linear_model():
    pixels, y = np.tile(X[:, :1, None], (1, 4, 4)).astype(np.float32), FRAME.y.to_numpy()
    rows, held = ({"x": pixels[part], "y": y[part]} for part in (slice(250), slice(250, None)))
    model = value(rows, owner=np.arange(250) % 5, validation=held).chosen_model
    assert (model["name"], model["prior"]) == ("logistic", True)


@pytest.mark.parametrize(("regression", "name"), [(False, "logistic"), (True, "ridge")])
def test_evidence_of_the_former_default_goes_on_with_that_model(regression, name):
    options = {"method": "shapley", "precision": 0, "regression": regression}
    earlier = value(model=name, max_trainings=24, **options).estimate.evidence
    seen = []
    resumed = value(resume=earlier, on_progress=seen.append, **options)
    assert (seen[0].trainings, seen[-1].trainings) == (len(earlier.coalitions), 32)
    assert resumed.values == pytest.approx(value(model=name, **options).values, abs=1e-6)
