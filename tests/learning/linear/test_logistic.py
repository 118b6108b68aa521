from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression

from fedworth import InputError, TrainingError
from fedworth.learning import METRICS, model_from_json
from tests.support.games import every_coalition
from tests.support.learning import LAYOUTS, cohort_of, dataset, outputs_of, owners_of


def train(spec, name, layout=LAYOUTS[2]):
    model = model_from_json({"name": "logistic", **spec})
    data, validation = dataset(name, standardise=model.standardise)
    trainer = model.trainer(cohort_of(model, data, owners_of(data), layout), validation, seed=0)
    models = trainer.train(torch.tensor(every_coalition(4)))
    return trainer, models, data, validation


def scikit_learn(data, rows, C):
    """Rows of zero weight stand in for the classes that the coalition lacks."""
    x = np.c_[data.features.numpy()[rows], np.ones(rows.sum())]
    x = np.r_[x, np.zeros((data.classes, x.shape[1]))]
    y = np.r_[data.targets.numpy()[rows], np.arange(data.classes)]
    weights = np.r_[np.ones(rows.sum()), np.zeros(data.classes)]
    fit = LogisticRegression(C=C, fit_intercept=False, solver="newton-cholesky", tol=1e-12)
    return fit.fit(x, y, weights).coef_


@pytest.mark.parametrize("name", ["cancer", "wine"])
@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_every_coalitions_model_is_scikit_learns_on_the_pooled_rows(name, layout):
    _, models, data, _ = train({}, name, layout)
    assert not models[0].any()
    for coalition, weights in zip(every_coalition(4)[1:], models[1:], strict=True):
        expected = scikit_learn(data, coalition[owners_of(data)], C=1 / (0.1 * 90))
        assert weights.numpy() == pytest.approx(expected, abs=3e-5)


def trained_with(spec, name):
    """Every coalition's weights, and the validation set's class shares."""
    model, (data, validation) = model_from_json({"name": "logistic", **spec}), dataset(name)
    validation = replace(validation, balanced="class_weight" in spec)
    trainer = model.trainer(cohort_of(model, data, owners_of(data), LAYOUTS[2]), validation, seed=0)
    counts = np.bincount(validation.targets) + 0.5
    return trainer.train(torch.tensor(every_coalition(4))).numpy(), data, counts / counts.sum()


@pytest.mark.parametrize("name", ["cancer", "wine"])
def test_balanced_classes_are_scikit_learns_class_weights_from_the_validation_set(name):
    models, data, shares = trained_with({"class_weight": "balanced"}, name)
    weights = dict(enumerate(1 / (data.classes * shares)))
    fit = LogisticRegression(C=1 / 9, fit_intercept=False, tol=1e-12, class_weight=weights)
    expected = fit.fit(np.c_[data.features, np.ones(90)], data.targets).coef_
    assert models[-1] == pytest.approx(expected, abs=3e-5)


@pytest.mark.parametrize("name", ["cancer", "wine"])
def test_a_prior_pulls_the_intercept_to_the_validation_sets_class_shares(name):
    models, data, shares = trained_with({"prior": True, "l2": 0.5}, name)
    x, y = np.c_[data.features, np.ones(90)], data.targets.numpy()

    def log_chances(weights):
        logits = x @ weights.T
        return log_softmax(np.c_[0 * logits, logits] if data.classes == 2 else logits, axis=1)

    assert np.exp(log_chances(models[0])) == pytest.approx(np.tile(shares, (90, 1)))
    for coalition, found in zip(every_coalition(4)[1::2], models[1::2], strict=True):
        rows = np.flatnonzero(coalition[owners_of(data)])

        def objective(step, rows=rows):
            own = log_chances(models[0] + step.reshape(models[0].shape))[rows, y[rows]]
            return -own.sum() / 90 + 0.25 * step @ step

        step = minimize(objective, np.zeros(found.size), tol=1e-8).x
        assert (found - models[0]).ravel() == pytest.approx(step, abs=3e-5)


@pytest.mark.filterwarnings("ignore:.*(Hessian|[Ll]ine search|converge)")
@pytest.mark.parametrize("name", ["cancer", "wine"])
@pytest.mark.parametrize(
    ("spec", "C"),
    [
        ({"C": 10}, lambda rows: 10),
        ({"l2": 1e-4}, lambda rows: 1e4 / 90),
        ({"average": "coalition"}, lambda rows: 10 / rows),
        ({"C": 10, "standardise": False}, lambda rows: 10),
    ],
    ids=["C", "weak", "averaged", "unscaled"],
)
def test_other_penalties_and_badly_scaled_data_converge_to_scikit_learns_predictions(name, spec, C):
    trainer, _, data, validation = train(spec, name)
    x = np.c_[validation.features.numpy(), np.ones(60)]

    def chances(logits):
        return softmax(np.r_[0 * logits, logits] if len(logits) == 1 else logits, axis=0)

    for coalition, logits in zip(every_coalition(4)[1:], outputs_of(trainer)[1:], strict=True):
        rows = coalition[owners_of(data)]
        expected = chances(scikit_learn(data, rows, C(rows.sum())) @ x.T)
        assert chances(logits.numpy()) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", ["cancer", "digits"])
def test_a_coalitions_model_does_not_depend_on_its_batch(name):
    trainer, together, *_ = train({}, name)
    alone = torch.cat([trainer.train(row[None]) for row in torch.tensor(every_coalition(4))])
    assert together.numpy() == pytest.approx(alone.numpy(), abs=2e-5)


def test_classes_that_a_coalition_lacks_tie_exactly():
    trainer, _, _, validation = train({}, "wine")
    outputs = outputs_of(trainer)[2]
    assert (outputs[0] - outputs[2]).abs().max() < 1e-12
    assert METRICS["accuracy"](outputs_of(trainer), validation)[0] == pytest.approx(1 / 3)


def test_converged_coalitions_leave_the_batch():
    trainer, *_ = train({}, "cancer")
    sizes, total = [], trainer.cohort.total
    trainer.cohort.total = lambda task, members, *rest: (
        sizes.append(len(members)) or total(task, members, *rest)
    )
    trainer.train(torch.tensor(every_coalition(4)))
    assert sizes[0] == 16 > sizes[-1]


def test_reaching_the_round_limit_is_an_error():
    with pytest.raises(TrainingError, match="did not converge in 4 rounds"):
        train({"max_rounds": 4}, "cancer")


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("forest", "Choose one of: auto, logistic"),
        ({"name": "logistic", "l2": 0}, "above 0"),
        ({"name": "logistic", "l2": 1, "C": 1}, "excludes `l2`"),
        ({"name": "logistic", "penalty": "l1"}, "not a parameter"),
        ({"l2": 1}, "an object with `name`"),
    ],
)
def test_a_bad_model_is_refused(spec, cause):
    with pytest.raises(InputError, match=cause):
        model_from_json(spec)
