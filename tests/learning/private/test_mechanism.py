import itertools
import random

import numpy as np
import pytest
import torch
from scipy.optimize import brentq, minimize_scalar
from scipy.spatial.distance import pdist
from scipy.stats import kstest, norm

from fedworth.learning import Data
from fedworth.learning.private.mechanism import GRID, Mechanism
from fedworth.tables import Rows, Schema
from fedworth.tables.schema import ImageFormat
from tests.support.private import encoded, rows_of, schema_of


def largest_move(rows):
    """Moments are sums over rows, so replacing a row moves them by two rows' difference."""
    mechanism, data = Mechanism(rows.schema, 1, 1e-6), encoded(rows)
    alone = (
        Data(x[None], y[None], data.classes)
        for x, y in zip(data.features, data.targets, strict=True)
    )
    return (
        pdist(np.array([mechanism.exact(row) for row in alone], float)).max()
        / mechanism.sensitivity
    )


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize(("numbers", "texts"), [(1, 0), (0, 1), (4, 0), (0, 4), (2, 2), (3, 1)])
def test_no_two_extreme_rows_are_further_apart_than_the_sensitivity(numbers, texts, classes):
    schema = schema_of(numbers, texts, classes)
    cells = [(-1e300, np.nan, 7.3, 1e300)] * numbers + [(0, 1, np.nan)] * texts
    table = np.array(list(itertools.product(*cells, range(classes) or (-1e300, 5, 1e300))))
    labels = table[:, -1].astype(np.int64) if classes else table[:, -1]
    assert 0.7 < largest_move(Rows(schema, table[:, :-1], labels)) <= 1


@pytest.mark.parametrize("classes", [0, 2])
def test_the_sensitivity_holds_and_is_nearly_reached_with_a_weighted_label(classes):
    schema, rng = schema_of(11, 0, classes), np.random.default_rng(0)
    assert Mechanism(schema, 1, 1e-6).label_weight == 2
    labels = rng.integers(0, 2, 500) * (1 if classes else 10.0)
    assert 0.94 < largest_move(Rows(schema, rng.choice([0.0, 10.0], (500, 11)), labels)) <= 1


def test_the_sensitivity_holds_for_images():
    schema = Schema((), "y", ("p", "q"), image=ImageFormat(1, 2, 2))
    table = np.array(list(itertools.product(*[(-9, 0.5, 9)] * 4, (0, 1))))
    pixels = table[:, :4].reshape(-1, 1, 2, 2).astype(np.float32)
    assert 0.9 < largest_move(Rows(schema, pixels, table[:, 4].astype(np.int64))) <= 1


def test_sums_are_those_of_whole_numbers():
    count, schema = 20_000, schema_of(1, 0, 0)
    data = encoded(rows_of(schema, count))
    x, y = (
        [round(each * GRID) for each in part.flatten().tolist()]
        for part in (data.features, data.targets)
    )
    pairs = [(x, x), (x, [GRID] * count), ([GRID] * count,) * 2, (x, y), ([GRID] * count, y)]
    expected = [sum(a * b for a, b in zip(*pair, strict=True)) for pair in pairs]
    assert Mechanism(schema, 1, 1e-6).exact(data).tolist() == expected


@pytest.mark.parametrize("cell", [1.01, -5, np.nan])
def test_rows_of_another_encoding_are_never_released(cell):
    data = Data(torch.tensor([[cell]]), torch.tensor([0]), 2)
    with pytest.raises(ValueError, match="not encoded by the schema's bounds"):
        Mechanism(schema_of(1, 0), 1, 1e-6).release(data)


@pytest.mark.parametrize(("epsilon", "delta"), [(0.1, 1e-6), (1, 1e-6), (3, 1e-9), (10, 1e-5)])
def test_the_noise_is_a_little_above_the_analytic_gaussian_mechanisms(epsilon, delta):
    def analytic(sigma):
        """Balle and Wang's exact δ at sensitivity 1."""
        tails = norm.cdf(np.array([1, -1]) / (2 * sigma) - epsilon * sigma)
        return tails[0] - np.exp(epsilon) * tails[1]

    mechanism = Mechanism(schema_of(), epsilon, delta)
    sigma = mechanism.scale / mechanism.sensitivity
    assert 1 < sigma / brentq(lambda s: analytic(s) - delta, 0.01, 1000) < 1.15

    def log_delta(order):
        """Canonne, Kamath and Steinke's bound, which holds for the discrete Gaussian."""
        gap = order / (2 * sigma**2) - epsilon
        return (order - 1) * gap + order * np.log1p(-1 / order) - np.log(order - 1)

    assert 0.99 < np.exp(minimize_scalar(log_delta, bounds=(1.01, 1000)).fun) / delta <= 1


def test_the_noise_has_the_stated_spread_and_follows_no_seed():
    schema = schema_of(100, 0)
    mechanism, data = Mechanism(schema, 1, 1e-6), encoded(rows_of(schema, 10))
    draws = []
    for _ in range(2):
        random.seed(0), np.random.seed(0), torch.manual_seed(0)
        draws.append((mechanism.release(data) - mechanism.exact(data)) / mechanism.scale)
    # Each bound is over six standard errors wide.
    assert abs(np.std(draws) - 1) < 0.045
    assert abs(np.corrcoef(draws)[0, 1]) < 0.09
    assert kstest(np.ravel(draws), "norm").pvalue > 1e-9
