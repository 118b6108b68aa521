import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedworth import InputError, estimate
from tests.support import games

TWELVE = [0, 0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2]
ESTIMATORS = [{}, {"estimator": "permutations"}, {"draws": 3}]


def classwise(game, classes, **arguments):
    return estimate(game, len(classes), "classwise", classes=classes, **arguments)


@given(st.lists(st.integers(0, 2), min_size=1, max_size=5), st.integers(0, 1000))
def test_exact_values_follow_the_definition(classes, seed):
    table = np.random.default_rng(seed).uniform(0, 0.3, (2 ** len(classes), 3))
    game = games.tabulated(table)
    raw = classwise(game, classes, normalise=False)
    assert raw.values == pytest.approx(games.classwise_by_definition(table, classes))
    other = classwise(game, classes, normalise=False, f="sqrt", g="square")
    expected = games.classwise_by_definition(table, classes, math.sqrt, lambda x: x * x)
    assert other.values == pytest.approx(expected)


@pytest.mark.parametrize("max_trainings", [300, 5000])
def test_normalised_classes_sum_to_the_full_models_score(max_trainings):
    game = games.class_scores(TWELVE)
    result = classwise(game, TWELVE, max_trainings=max_trainings)
    assert np.bincount(TWELVE, result.values) == pytest.approx(game(np.ones((1, 12), bool))[0])


def test_a_class_that_never_scores_stays_unscaled_and_is_flagged():
    game = games.class_scores(TWELVE)
    result = classwise(lambda c: game(c) * [1, 0, 1], TWELVE, max_trainings=300)
    assert result.unscaled_classes == (1,)
    assert any("unscaled" in warning for warning in result.warnings)
    assert (result.values[:5] > 0).all()


@pytest.mark.parametrize("parameters", ESTIMATORS)
def test_a_rare_class_is_valued_and_a_missing_one_does_no_harm(parameters):
    classes = [0] * 11 + [2]
    game = games.class_scores(classes)
    exact = classwise(game, classes)
    sampled = classwise(game, classes, max_trainings=1500, **parameters)
    assert not sampled.exact
    assert sampled.values[-1] == pytest.approx(exact.values[-1])
    assert games.relative_error(sampled.values, exact.values) < 2 * sampled.precision < 0.4


@pytest.mark.parametrize("parameters", ESTIMATORS)
@pytest.mark.parametrize("normalise", [True, False])
def test_intervals_on_owners_values_cover_the_exact_ones(parameters, normalise):
    game = games.class_scores(TWELVE)
    arguments = {"owners": [0, 1, 2, 3, 4, 0, 1, 2, 3, 0, 1, 4], "normalise": normalise}
    exact = classwise(game, TWELVE, **arguments).values
    covered = []
    for seed in range(60):
        result = classwise(game, TWELVE, max_trainings=600, seed=seed, **arguments, **parameters)
        low, high = result.interval().T
        covered.append((low <= exact) & (exact <= high))
    assert 0.92 <= np.mean(covered) <= 0.99


def test_the_default_estimator_beats_permutations():
    game = games.class_scores(TWELVE)
    exact = classwise(game, TWELVE).values
    default, permutations = (
        games.relative_error(classwise(game, TWELVE, max_trainings=800, **p).values, exact)
        for p in ESTIMATORS[:2]
    )
    assert default < permutations / 3


def test_truncation_saves_trainings_and_says_that_it_biases():
    classes = [0] * 20 + [1] * 20
    game = games.class_scores(classes)
    whole = classwise(game, classes, estimator="permutations", stop="max_updates(10)")
    cut = classwise(game, classes, truncation=0.05, stop="max_updates(10)")
    assert cut.trainings < 0.8 * whole.trainings
    assert any("Truncation" in warning for warning in cut.warnings)
    assert cut.values == pytest.approx(whole.values, abs=0.01)


def test_the_game_must_score_each_class():
    with pytest.raises(InputError, match="needs `classes`"):
        estimate(games.saturating(3), 3, "classwise")
    with pytest.raises(InputError, match=r"shape \(7, classes\)"):
        classwise(games.saturating(3), [0, 1, 1])
