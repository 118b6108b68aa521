import numpy as np
import pytest

from fedworth import estimate
from fedworth.reports.valuation.contributions import by_class, by_size
from tests.support.games import (
    class_scores,
    classwise_by_definition,
    every_coalition,
    layer_means,
    random_table,
    saturating,
    tabulated,
)


@pytest.mark.parametrize(
    ("method", "sizes"), [("shapley", [1, 2, 3, 4, 5, 6]), ("delta", [2, 3, 4]), ("loo", [6])]
)
def test_an_exact_run_tells_the_layers_that_it_trained(method, sizes):
    table = random_table(6)
    found = by_size(estimate(tabulated(table), 6, method).evidence)
    assert found.sizes.tolist() == sizes
    assert found.means == pytest.approx(layer_means(table, 6)[:, np.array(sizes) - 1])
    assert not found.stderr.any()


def test_an_owner_gets_the_sum_of_its_players():
    table = random_table(4)
    found = by_size(estimate(tabulated(table), 4, "shapley", owners=[1, 0, 1, 1]).evidence)
    truth = layer_means(table, 4)
    assert found.means == pytest.approx(np.stack([truth[1], truth[[0, 2, 3]].sum(0)]))


@pytest.mark.parametrize("owners", [None, np.arange(12) % 3])
@pytest.mark.parametrize("estimator", ["stratified", "permutations", "pairs"])
def test_sampled_layers_miss_the_truth_by_what_their_error_bars_say(estimator, owners):
    table = saturating(12)(every_coalition(12))
    truth = layer_means(table, 12)
    if owners is not None:
        truth = np.stack([truth[owners == owner].sum(0) for owner in range(3)])
    misses = []
    for seed in range(4):
        asked = {"max_trainings": 1500, "seed": seed, "owners": owners, "estimator": estimator}
        found = by_size(estimate(tabulated(table), 12, "shapley", **asked).evidence)
        miss, sampled = found.means - truth[:, found.sizes - 1], found.stderr > 1e-12
        assert miss[found.stderr == 0] == pytest.approx(0, abs=1e-12)
        misses += (miss[sampled] / found.stderr[sampled]).tolist()
    assert 0.4 < np.median(np.abs(misses)) < 0.95  # 0.67 for a normal variable


def test_trainings_that_tell_nothing_give_nothing():
    game = saturating(30)
    assert by_size(estimate(game, 30, "random").evidence) is None
    assert by_class(estimate(game, 30, "loo").evidence) is None
    truncated = by_size(estimate(game, 30, "tmc", max_trainings=200, truncation=0.5).evidence)
    assert truncated is None or not truncated.stderr.any()


def test_class_wise_values_are_laid_out_by_owner_and_class():
    classes, owners = [0, 2, 0, 2, 2], [0, 0, 1, 2, 2]
    game = class_scores(classes)
    result = estimate(game, 5, "classwise", classes=classes, owners=owners, normalise=False)
    cells = classwise_by_definition(game(every_coalition(5)), classes)
    found = by_class(result.evidence)
    expected = [[cells[0], cells[1]], [cells[2], np.nan], [np.nan, cells[3] + cells[4]]]
    assert found.classes.tolist() == [0, 2]
    assert found.values == pytest.approx(np.array(expected), nan_ok=True)
    assert by_size(result.evidence) is None
