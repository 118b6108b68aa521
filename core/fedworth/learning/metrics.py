"""Scores of a batch of models on the validation set. More is always better.

Every metric takes outputs `[coalitions, outputs, rows]` and gives `[coalitions]`. A single
output with two classes is the second class's margin over the first. Where the data has
`resamples`, a metric gives `[resamples, coalitions]`.

F1, recall, AUC and average precision are those of the data's `positive` class. Without one they are
the second's of two classes, and of more the mean over those in the validation set.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad, softplus

from fedworth.learning.sites import Data

Metric = Callable[[Tensor, Data], Tensor]

TIE = 1e-9
"""Outputs this close are equal, and a prediction tied among t classes gives each 1 / t."""


def row_losses(outputs: Tensor, data: Data) -> Tensor:
    """`[coalitions, rows]`: each row's log loss, or in regression its squared error."""
    if not data.classes:
        return (outputs[:, 0] - data.targets).square_()
    if outputs.shape[1] == 1:
        losses = softplus(outputs[:, 0] * (1 - 2 * data.targets), threshold=40)
    else:
        losses = -outputs.log_softmax(1).gather(1, data.targets.expand(len(outputs), 1, -1))[:, 0]
    return _weighed(losses, data)


def log_loss(outputs: Tensor, data: Data) -> Tensor:
    """Minus the mean log loss."""
    return -_mean(row_losses(outputs, data), data)


def brier(outputs: Tensor, data: Data) -> Tensor:
    """Minus the mean squared error of the probabilities: one of two classes, or all of more."""
    errors = (_per_class(outputs).softmax(1) - _truth(outputs, data)).square_().sum(1)
    return -_mean(_weighed(errors, data), data) / (2 if data.classes == 2 else 1)


def accuracy(outputs: Tensor, data: Data) -> Tensor:
    return accuracy_by_class(outputs, data).sum(-1)


def balanced_accuracy(outputs: Tensor, data: Data) -> Tensor:
    """The mean recall of the classes that the validation set holds."""
    right, _, actual = _counts(outputs, data)
    return _mean_over_present(_ratio(right, actual), actual)


def f1(outputs: Tensor, data: Data) -> Tensor:
    return _of_positive(*_f1_scores(outputs, data), data)


def recall(outputs: Tensor, data: Data) -> Tensor:
    right, _, actual = _counts(outputs, data)
    return _of_positive(_ratio(right, actual), actual, data)


def auc(outputs: Tensor, data: Data) -> Tensor:
    """The area under the ROC curve, of a class against the rest."""
    truth, order, below, not_above = _rankings(outputs, data)

    def area(weights: Tensor) -> Tensor:
        own, others = truth * weights, (1 - truth) * weights
        so_far = _running(others, order)
        wins = ((so_far.gather(2, below) + so_far.gather(2, not_above)) * own).sum(2) / 2
        pairs = own.sum(1) * others.sum(1)
        return _mean_over_present(_ratio(wins, pairs), pairs)

    return _for_each_weighing(area, truth, data)


def average_precision(outputs: Tensor, data: Data) -> Tensor:
    """The mean, over a class's rows, of the precision among the rows that score as high."""
    truth, order, below, _ = _rankings(outputs, data)

    def precision(weights: Tensor) -> Tensor:
        own = truth * weights
        right, found = (
            so_far[..., -1:] - so_far.gather(2, below)
            for so_far in (_running(own, order), _running(weights.expand_as(own), order))
        )
        positives = own.sum(1)
        return _mean_over_present(_ratio((_ratio(right, found) * own).sum(2), positives), positives)

    return _for_each_weighing(precision, truth, data)


def mae(outputs: Tensor, data: Data) -> Tensor:
    """Minus the mean absolute error on the standardised label."""
    return -_mean((outputs[:, 0] - data.targets).abs_(), data)


def r2(outputs: Tensor, data: Data) -> Tensor:
    centred = (data.targets - data.targets.mean())[None]
    variance = _mean(centred.square(), data) - _mean(centred, data).square()
    return 1 + squared_error(outputs, data) / variance


def squared_error(outputs: Tensor, data: Data) -> Tensor:
    """Minus the mean squared error on the standardised label, or summed over one-hot classes."""
    return -_mean((outputs - _truth(outputs, data)).square_().sum(1), data)


def accuracy_by_class(outputs: Tensor, data: Data) -> Tensor:
    """`[coalitions, classes]`: each class's correct predictions, as a share of all rows."""
    return _counts(outputs, data)[0] / len(data.targets)


def f1_by_class(outputs: Tensor, data: Data) -> Tensor:
    """`[coalitions, classes]`: each class's F1, times its share of all rows."""
    scores, actual = _f1_scores(outputs, data)
    return scores * actual / len(data.targets)


METRICS: dict[str, Metric] = {
    "log_loss": log_loss,
    "accuracy": accuracy,
    "balanced_accuracy": balanced_accuracy,
    "f1": f1,
    "auc": auc,
    "recall": recall,
    "average_precision": average_precision,
    "brier": brier,
    "squared_error": squared_error,
    "mae": mae,
    "r2": r2,
}
METRICS_BY_CLASS: dict[str, Metric] = {"accuracy": accuracy_by_class, "f1": f1_by_class}


def _per_class(outputs: Tensor) -> Tensor:
    if outputs.shape[1] > 1:
        return outputs
    return torch.cat([torch.zeros_like(outputs), outputs], dim=1)


def _weighed(losses: Tensor, data: Data) -> Tensor:
    return losses * data.class_weights()[data.targets] if data.balanced else losses


def _positive(data: Data) -> slice:
    if data.positive is not None:
        return slice(data.positive, data.positive + 1)
    return slice(1, 2) if data.classes == 2 else slice(None)


def _of_positive(scores: Tensor, actual: Tensor, data: Data) -> Tensor:
    own = scores[..., _positive(data)]
    return own[..., 0] if own.shape[-1] == 1 else _mean_over_present(own, actual)


def _rankings(outputs: Tensor, data: Data) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Which rows are each positive class's own. Then, `[coalitions, classes, rows]`, the rows'
    order by that class's score, and how many score below each row and not above it."""
    if data.classes == 2:
        margin = _per_class(outputs).diff(dim=1)
        scores = -margin if data.positive == 0 else margin
    else:
        scores = outputs.log_softmax(1)[:, _positive(data)].contiguous()
    ordered, order = scores.sort(2)
    below = torch.searchsorted(ordered, scores - TIE)
    not_above = torch.searchsorted(ordered, scores + TIE, right=True)
    return _truth(outputs, data)[_positive(data)], order, below, not_above


def _running(amounts: Tensor, order: Tensor) -> Tensor:
    """The sum of the first 0, 1, … rows' amounts in this order."""
    return pad(amounts.expand_as(order).gather(2, order).cumsum(2), (1, 0))


def _for_each_weighing(metric: Callable[[Tensor], Tensor], truth: Tensor, data: Data) -> Tensor:
    if data.resamples is None:
        weights = data.weights()
        return metric(torch.ones_like(truth[0]) if weights is None else weights.to(truth.dtype))
    return torch.stack([metric(weights) for weights in data.resamples.to(truth.dtype)])


def _total(by_row: Tensor, data: Data) -> Tensor:
    if data.resamples is None:
        weights = data.weights()
        return by_row.sum(-1) if weights is None else by_row @ weights.to(by_row.dtype)
    return (by_row @ data.resamples.to(by_row.dtype).T).movedim(-1, 0)


def _mean(by_row: Tensor, data: Data) -> Tensor:
    return _total(by_row, data) / len(data.targets)


def _ratio(part: Tensor, whole: Tensor) -> Tensor:
    return part / whole.where(whole > 0, 1)


def _truth(outputs: Tensor, data: Data) -> Tensor:
    """`[outputs, rows]`"""
    return data.truth(outputs.dtype).T


def _counts(outputs: Tensor, data: Data) -> tuple[Tensor, Tensor, Tensor]:
    """Per class: the right and all predictions, `[coalitions, classes]`, and the actual rows."""
    outputs, truth = _per_class(outputs), _truth(outputs, data)
    predicted = (outputs >= outputs.amax(1, keepdim=True) - TIE).to(outputs.dtype)
    predicted /= predicted.sum(1, keepdim=True)
    return _total(predicted * truth, data), _total(predicted, data), _total(truth[None], data)


def _f1_scores(outputs: Tensor, data: Data) -> tuple[Tensor, Tensor]:
    right, predicted, actual = _counts(outputs, data)
    return _ratio(2 * right, predicted + actual), actual


def _mean_over_present(scores: Tensor, counts: Tensor) -> Tensor:
    present = (counts > 0).to(scores.dtype)
    return (scores * present).sum(-1) / present.sum(-1)
