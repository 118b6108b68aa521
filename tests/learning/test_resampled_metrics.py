"""Under weights on the rows, each metric is scikit-learn's with that `sample_weight`."""

from functools import partial

import numpy as np
import pytest
import torch
from sklearn import metrics

from fedworth.learning import METRICS, METRICS_BY_CLASS, Data

RNG = np.random.default_rng(0)
WEIGHTS = 50 * RNG.dirichlet(np.ones(50), size=3)
OF_CHOICES = {
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "f1": partial(metrics.f1_score, average="macro"),
    "recall": partial(metrics.recall_score, average="macro"),
}
OF_PROBABILITIES = {
    "log_loss": lambda *given, **weights: -metrics.log_loss(*given, **weights),
    "brier": lambda *given, **weights: -metrics.brier_score_loss(*given, **weights),
    "auc": partial(metrics.roc_auc_score, multi_class="ovr"),
    "average_precision": metrics.average_precision_score,
}
OF_NUMBERS = {
    "squared_error": lambda *given, **weights: -metrics.mean_squared_error(*given, **weights),
    "mae": lambda *given, **weights: -metrics.mean_absolute_error(*given, **weights),
    "r2": metrics.r2_score,
}


def data_of(targets, classes):
    return Data(torch.zeros(50, 1), torch.tensor(targets), classes, resamples=torch.tensor(WEIGHTS))


@pytest.mark.parametrize("name", METRICS)
def test_each_metric(name):
    rng = np.random.default_rng(1)
    if name in OF_NUMBERS:
        targets, outputs = rng.normal(size=50), torch.tensor(rng.normal(size=(2, 1, 50)))
        answers = outputs[:, 0]
    else:
        # Seven kinds of row, so that scores tie.
        kinds = rng.normal(size=(2, 3, 7))[..., rng.integers(7, size=50)]
        targets, outputs = rng.integers(3, size=50), torch.tensor(kinds)
        answers = outputs.argmax(1) if name in OF_CHOICES else outputs.softmax(1).mT
    theirs = (OF_CHOICES | OF_PROBABILITIES | OF_NUMBERS)[name]
    expected = [
        [theirs(targets, each.numpy(), sample_weight=w) for each in answers] for w in WEIGHTS
    ]
    found = METRICS[name](outputs, data_of(targets, 0 if name in OF_NUMBERS else 3))
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_the_classes_parts_add_up_to_the_whole():
    outputs, data = torch.tensor(RNG.normal(size=(2, 3, 50))), data_of(np.arange(50) % 3, 3)
    parts = METRICS_BY_CLASS["accuracy"](outputs, data)
    assert parts.shape == (3, 2, 3)
    right = (outputs.argmax(1) == data.targets) & (data.targets == 1)
    np.testing.assert_allclose(parts[..., 1], WEIGHTS @ right.numpy().T / 50)
