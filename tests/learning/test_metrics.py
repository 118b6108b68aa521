from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn import metrics

from fedworth.learning import METRICS, METRICS_BY_CLASS, Data


def case(classes):
    generator = torch.Generator().manual_seed(classes)
    outputs = torch.randn(5, 1 if classes == 2 else classes, 50, generator=generator).double()
    targets = torch.randint(classes, (50,), generator=generator)
    return outputs, Data(torch.zeros(50, 1), targets, classes)


def chances_of(logits):
    return softmax(np.r_[0 * logits, logits] if len(logits) == 1 else logits, axis=0).T


def by_scikit_learn(name, logits, y):
    binary, chances = len(logits) == 1, chances_of(logits)
    predicted = chances.argmax(1)
    if name == "log_loss":
        return -metrics.log_loss(y, chances)
    if name == "auc":
        return metrics.roc_auc_score(y, chances[:, 1] if binary else chances, multi_class="ovr")
    if name == "f1":
        return metrics.f1_score(y, predicted, average="binary" if binary else "macro")
    return getattr(metrics, f"{name}_score")(y, predicted)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("name", ["log_loss", "accuracy", "balanced_accuracy", "f1", "auc"])
def test_metrics_agree_with_scikit_learn(name, classes):
    outputs, data = case(classes)
    expected = [by_scikit_learn(name, logits.numpy(), data.targets.numpy()) for logits in outputs]
    assert METRICS[name](outputs, data).tolist() == pytest.approx(expected)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(
    ("classes", "positive"), [(2, None), (2, 0), (2, 1), (4, None), (4, 0), (4, 2)]
)
@pytest.mark.parametrize("name", ["f1", "recall", "auc", "average_precision"])
def test_a_positive_class_is_scored_against_the_rest(name, classes, positive, tied):
    outputs, data = case(classes)
    if tied:
        # Seven distinct rows: scores tie between rows, and never between classes.
        outputs = outputs[:, :, torch.arange(50) % 7]
    scored = [positive] if positive is not None else [1] if classes == 2 else range(classes)
    score = metrics.roc_auc_score if name == "auc" else getattr(metrics, f"{name}_score")

    def expected(logits):
        chances = chances_of(logits.numpy())
        given = np.eye(classes)[chances.argmax(1)] if name in ("f1", "recall") else chances
        return np.mean([score(data.targets == y, given[:, y]) for y in scored])

    found = METRICS[name](outputs, replace(data, positive=positive))
    assert found.tolist() == pytest.approx(list(map(expected, outputs)))


def test_a_model_that_knows_nothing_has_the_scores_of_chance():
    outputs, data = case(2)
    share = float(data.targets.double().mean())
    found = {n: float(METRICS[n](0 * outputs, data)[0]) for n in ("recall", "average_precision")}
    assert found == pytest.approx({"recall": 0.5, "average_precision": share})


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    ("name", "loss"), [("brier", metrics.brier_score_loss), ("log_loss", metrics.log_loss)]
)
def test_losses_of_probabilities_can_weigh_the_classes_alike(name, loss, classes):
    outputs, data = case(classes)
    chances, y = chances_of(outputs[0].numpy()), data.targets.numpy()
    assert METRICS[name](outputs, data)[0] == pytest.approx(-loss(y, chances))
    # scikit-learn's weights, but with half a row added to each class.
    weights = ((50 + classes / 2) / classes / (np.bincount(y) + 0.5))[y]
    expected = loss(y, chances, sample_weight=weights) * weights.mean()
    assert METRICS[name](outputs, replace(data, balanced=True))[0] == pytest.approx(-expected)


def test_mae_and_r2_agree_with_scikit_learn():
    outputs, data = case(2)
    numbers = Data(data.features, 3 + 2 * outputs[0, 0] + outputs[1, 0], 0)
    for name, score, sign in (
        ("mae", metrics.mean_absolute_error, -1),
        ("r2", metrics.r2_score, 1),
    ):
        expected = [sign * score(numbers.targets, each[0]) for each in outputs]
        assert METRICS[name](outputs, numbers).tolist() == pytest.approx(expected)


def test_auc_gives_half_for_tied_scores():
    outputs, data = case(2)
    expected = [metrics.roc_auc_score(data.targets, scores[0]) for scores in outputs.round()]
    assert METRICS["auc"](outputs.round(), data).tolist() == pytest.approx(expected)


def test_squared_error_is_on_numbers_or_on_one_hot_classes():
    outputs, data = case(3)
    expected = metrics.mean_squared_error(np.eye(3)[data.targets], outputs[0].T) * 3
    assert METRICS["squared_error"](outputs, data)[0] == pytest.approx(-expected)
    numbers = Data(data.features, outputs[1, 0], 0)
    expected = metrics.mean_squared_error(outputs[1, 0], outputs[0, 0])
    assert METRICS["squared_error"](outputs[:, :1], numbers)[0] == pytest.approx(-expected)


def test_a_tie_among_t_classes_earns_one_over_t():
    outputs = torch.tensor([[[1.0, 2, 0], [1 + 1e-12, 2, 5], [0, 2, 1]]], dtype=torch.float64)
    data = Data(torch.zeros(3, 1), torch.tensor([0, 2, 0]), 3)
    assert METRICS_BY_CLASS["accuracy"](outputs, data)[0].tolist() == pytest.approx(
        [1 / 6, 0, 1 / 9]
    )


def test_f1_by_class_weighs_each_class_by_its_rows():
    outputs, data = case(4)
    scores = metrics.f1_score(data.targets, outputs[0].argmax(0), average=None)
    expected = scores * np.bincount(data.targets) / 50
    assert METRICS_BY_CLASS["f1"](outputs, data)[0].numpy() == pytest.approx(expected)


def test_a_class_that_the_validation_set_lacks_is_left_out_of_means():
    outputs, data = case(4)
    data = Data(data.features, data.targets.clamp(max=2), 4)
    predicted, present = outputs[0].argmax(0), {"labels": [0, 1, 2], "average": "macro"}
    recall = metrics.recall_score(data.targets, predicted, **present)
    assert METRICS["balanced_accuracy"](outputs, data)[0] == pytest.approx(recall)
    assert METRICS["f1"](outputs, data)[0] == pytest.approx(
        metrics.f1_score(data.targets, predicted, **present)
    )
