"""A row's gradient times the vector, against scikit-learn's retraining with more of that row."""

import numpy as np
import pytest
import torch
from sklearn import linear_model as sklearn
from sklearn.metrics import log_loss

from fedworth.learning import model_from_json
from fedworth.learning.row_vectors import row_values, row_vectors
from tests.support.learning import LAYOUTS, cohort_of, dataset, owners_of

MORE = 1e-3


def validation_loss(spec, data, weights, validation):
    x, held = (np.c_[each.features, np.ones(len(each.targets))] for each in (data, validation))
    penalty = spec["l2"] * len(x)
    if spec["name"] == "ridge":
        fit = sklearn.Ridge(penalty, fit_intercept=False)
        fit.fit(x, data.truth(torch.float64).numpy(), weights)
        truth = validation.truth(torch.float64).numpy()
        return ((fit.predict(held).reshape(truth.shape) - truth) ** 2).sum(1).mean()
    fit = sklearn.LogisticRegression(
        C=1 / penalty, fit_intercept=False, solver="newton-cg", tol=1e-12
    )
    return log_loss(validation.targets, fit.fit(x, data.targets, weights).predict_proba(held))


@pytest.mark.parametrize(
    ("spec", "name"),
    [
        ({"name": "logistic", "l2": 0.1}, "cancer"),
        ({"name": "logistic", "l2": 0.01}, "wine"),
        ({"name": "ridge", "l2": 0.1}, "diabetes"),
        ({"name": "ridge", "l2": 0.1}, "wine"),
    ],
)
def test_a_rows_value_is_the_slope_of_the_validation_loss_by_its_weight(spec, name):
    model, (data, validation) = model_from_json(spec), dataset(name)
    owners, members = owners_of(data), torch.tensor([[1, 1, 1, 0], [1, 1, 0, 1]]).bool()
    cohort = cohort_of(model, data, owners, LAYOUTS[2])

    values, _ = row_values(model.name, *row_vectors(model, cohort, members, validation), data)

    slopes = np.zeros(8)
    for inside in members.numpy()[:, owners].astype(float):
        before = validation_loss(spec, data, inside, validation)
        for row, more in enumerate(MORE * np.eye(len(inside))[: len(slopes)]):
            slopes[row] += (before - validation_loss(spec, data, inside + more, validation)) / MORE
    slopes /= len(members)
    assert np.linalg.norm(values[: len(slopes)].numpy() - slopes) < 0.05 * np.linalg.norm(slopes)
