"""KNN-Shapley against the definition of the Shapley value."""

import itertools
import math

import numpy as np
import pytest
import torch

from fedworth.learning import Data, neighbours
from fedworth.learning.neighbours import Neighbours


def brute_force(x, y, query, truth, k, classes):
    """Of rows at the same distance, the earlier is the nearer."""
    n, nearest = len(y), np.argsort(((x - query) ** 2).sum(1), kind="stable")

    def utility(coalition):
        labels = y[[row for row in nearest if row in coalition][:k]]
        return (labels == truth).sum() / k if classes else -((labels.sum() / k - truth) ** 2)

    values = np.zeros(n)
    for row in range(n):
        for size in range(n):
            for others in itertools.combinations(set(range(n)) - {row}, size):
                gain = utility({row, *others}) - utility(others)
                values[row] += gain / (n * math.comb(n - 1, size))
    return values


def data(x, y, classes):
    return Data(torch.tensor(x), torch.tensor(y), classes)


@pytest.mark.parametrize("classes", [3, 0])
@pytest.mark.parametrize(("rows", "k"), [(7, 1), (7, 2), (7, 3), (6, 6), (4, 9), (2, 1), (1, 2)])
def test_values_are_those_of_trying_every_coalition(rows, k, classes):
    rng = np.random.default_rng([rows, k])
    # On so coarse a grid, many distances tie and some are 0.
    x = rng.integers(3, size=(rows + 3, 2)).astype(float)
    y = rng.integers(classes, size=len(x)) if classes else rng.normal(size=len(x))
    weights = rng.random(3)
    found = Neighbours(data(x[:rows], y[:rows], classes), k).summed(
        data(x[rows:], y[rows:], classes), torch.tensor(weights)
    )
    each = [brute_force(x[:rows], y[:rows], x[at], y[at], k, classes) for at in range(rows, len(x))]
    assert found.numpy() == pytest.approx(weights @ each, abs=1e-12)


def test_batches_of_any_size_give_values_that_add_up_to_the_score(monkeypatch):
    from sklearn.neighbors import KNeighborsClassifier

    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2100, 4)), rng.integers(3, size=2100)
    model = KNeighborsClassifier(5).fit(x[100:], y[100:])
    score = model.predict_proba(x[:100])[np.arange(100), y[:100]].sum()
    asked = data(x[:100], y[:100], 3), torch.ones(100, dtype=torch.float64)
    together = Neighbours(data(x[100:], y[100:], 3), 5).summed(*asked)
    monkeypatch.setattr(neighbours, "working_bytes", lambda device: 1)
    monkeypatch.setattr(neighbours, "_MOST_PAIRS", 1)
    one_by_one = Neighbours(data(x[100:], y[100:], 3), 5).summed(*asked)
    assert float(together.sum()) == pytest.approx(score)
    assert one_by_one.numpy() == pytest.approx(together.numpy(), abs=1e-12)
