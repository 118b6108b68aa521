"""Each sampler draws what its estimator assumes."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from fedworth import estimate
from fedworth.valuation import method_from_json
from fedworth.valuation.estimators.subsets import Urn, allocate, keys
from fedworth.valuation.estimators.surrogate import Sample, Surrogate
from fedworth.valuation.methods.weights import layer_weights
from tests.support import games


def assert_drawn_as(draws, chances):
    counts = Counter(draws)
    assert set(counts) <= set(chances)
    expected = np.array(list(chances.values()))
    observed = [counts[outcome] for outcome in chances]
    assert chisquare(observed, expected * sum(observed) / expected.sum()).pvalue > 1e-3


@pytest.mark.parametrize("place", [0, 4, 12])
def test_every_place_in_an_urns_sequence_is_uniform(place):
    draws = [keys(Urn(6, 3, seed).draw(place + 1))[-1] for seed in range(600)]
    coalitions = games.every_coalition(6)
    assert_drawn_as(draws, dict.fromkeys(keys(coalitions[coalitions.sum(1) == 3]), 1))


@given(st.integers(1, 9), st.data())
def test_an_urn_gives_each_coalition_once_however_it_is_emptied(n, data):
    size = data.draw(st.integers(0, n))
    total = math.comb(n, size)
    cuts = sorted(data.draw(st.lists(st.integers(0, total), max_size=4)))
    urn = Urn(n, size, seed=1)
    drawn = np.concatenate([urn.draw(count) for count in np.diff([0, *cuts, total])])
    assert (drawn == Urn(n, size, seed=1).draw(total)).all()
    assert len(set(keys(drawn))) == total
    assert (drawn.sum(1) == size).all()


@given(
    st.lists(st.sampled_from([1e-9, 0.1, 0.1, 0.37, 5.0]), min_size=1, max_size=6),
    st.integers(12, 80),
)
def test_more_draws_take_none_away_from_any_stratum(shares, total):
    bounds = np.full(len(shares), 2), np.full(len(shares), 40)
    before, after = (allocate(count, np.array(shares), *bounds) for count in (total, total + 1))
    assert before.sum() == min(total, 40 * len(shares))
    assert (after >= before).all()
    assert before.min() >= 2


def joined(evidence, player):
    """The coalitions that a player joined."""
    return evidence.coalitions[evidence.draws["before"][:, 0, player] - 1]


def test_pairs_draw_layers_by_their_weight_and_members_evenly():
    method = {"name": "beta", "alpha": 2, "estimator": "pairs"}
    evidence = estimate(games.saturating(16), 16, method, max_trainings=15_000).evidence
    before = joined(evidence, 5)
    assert_drawn_as(before.sum(1).tolist(), dict(enumerate(games.beta_weights(16, 2, 1))))
    assert_drawn_as(before.nonzero()[1].tolist(), dict.fromkeys(set(range(16)) - {5}, 1))


def test_permutations_put_a_player_in_every_place_alike():
    method = {"name": "shapley", "estimator": "permutations"}
    evidence = estimate(games.saturating(16), 16, method, max_trainings=6000).evidence
    assert_drawn_as(joined(evidence, 0).sum(1).tolist(), dict.fromkeys(range(16), 1))


def test_classwise_draws_fix_a_size_within_one_class_and_toss_coins_outside_it():
    classes = [0] * 4 + [1] * 12
    game = games.class_scores(classes)
    evidence = estimate(game, 16, "classwise", classes=classes, max_trainings=8000).evidence
    drawn = evidence.coalitions[evidence.draws["positions"][evidence.draws["strata"] == 1]]
    pairs = [row for row in games.every_coalition(4) if row.sum() == 2]
    assert_drawn_as(keys(drawn[:, :4]), dict.fromkeys(keys(np.array(pairs)), 1))
    assert_drawn_as(keys(drawn[:, 4:7]), dict.fromkeys(keys(games.every_coalition(3)), 1))


@pytest.mark.parametrize("name", ["shapley", "delta", "banzhaf", "beta", "loo"])
def test_layer_weights_stay_a_distribution_with_two_thousand_players(name):
    weights = layer_weights(method_from_json(name), 2000)
    centre = {"beta": 1 + 1999 / 17, "loo": 2000, "delta": 1000}.get(name, 1000.5)
    assert weights.sum() == pytest.approx(1)
    assert weights @ np.arange(1, 2001) == pytest.approx(centre)


@pytest.mark.parametrize("inside", [[0], [0, 3], [1, 2, 4, 5], list(range(7))])
def test_a_surrogates_closed_form_equals_its_mean_over_all_coalitions(inside):
    rng, coalitions = np.random.default_rng(0), games.every_coalition(7)
    sample = Sample.of(coalitions, np.zeros(128), np.array(inside))
    sizes = len(sample.sizes)
    offset, scale, level, tilt = rng.normal(size=(4, sizes))
    shapes = (sizes, 3), (7, 2), (7, 5)
    surrogate = Surrogate(offset, scale, *(rng.normal(size=shape) for shape in shapes))
    predicted = surrogate.predict(sample.standardised(np.arange(128)), sample.layer)
    expected = 0
    for layer in range(sizes):
        members, scores = (
            coalitions[sample.layer == layer][:, inside],
            predicted[sample.layer == layer],
        )
        covariance = scores @ (members - members.mean(0)) / len(scores)
        expected += level[layer] * scores.mean() + tilt[layer] * covariance
    assert surrogate.values(sample, level, tilt) == pytest.approx(expected)
