from math import log

import numpy as np
import pytest

from fedworth import Evidence, InputError, estimate, plan
from fedworth.valuation.methods.guarantee import Guarantee

L, C, LAMBDA, BETA, T, G, STEP, A, B, N, K = 1.5, 2.0, 0.3, 4.0, 7, 2.5, 0.2, 0.1, 0.05, 50, 9
SGD = {"a": A, "b": B, "lipschitz": L, "smoothness": BETA, "steps": T, "loss_bound": G}
CONVEX = SGD | {"theorem": "convex_sgd"}
NON_CONVEX = SGD | {"theorem": "non_convex", "step_size": STEP}
POWER = BETA * STEP / (BETA * STEP + 1)
H = G**POWER * (2 * STEP * L**2) ** (1 / (BETA * STEP + 1)) * T**POWER
H *= (1 + 1 / (BETA * STEP)) / (K - 1)

STABLE = {"a": 0.05, "b": 0.1, "lipschitz": 1, "kernel_bound": 1, "convexity": 1}


def stable_game(coalitions):
    """The mean of its members' marks, which one more moves by under 1 / (2k)."""
    marks = np.linspace(-0.2, 0.25, coalitions.shape[1])
    return coalitions @ marks / np.maximum(coalitions.sum(1), 1)


def test_sample_sizes_are_the_printed_ones():
    two = Guarantee(A, B, lipschitz=L, kernel_bound=C, convexity=LAMBDA)
    risk = log(2 * N / B)
    assert two.samples(K, N) == pytest.approx(L**4 * C**4 / (8 * LAMBDA**2 * A**2 * K**2) * risk)
    four = 32 * T**2 * L**4 / (BETA**2 * K**2) + 8 * G * T * L**2 / (K * BETA) + 4 * G * A / 3
    assert Guarantee(**CONVEX).samples(K, N) == pytest.approx(four / A**2 * risk)
    seven = 2 * risk * (2 * H**2 + 2 * G * H + 4 * G * A / 3) / A**2
    assert Guarantee(**NON_CONVEX).samples(K, N) == pytest.approx(seven)


def test_repeats_for_expected_utility_are_the_printed_ones():
    risk = log(4 * N * 30 / B)
    convex = 16 * T**2 * L**4 / (BETA**2 * K**2) + 4 * G * T * L**2 / (K * BETA) + G * A / 3
    for constants, term in ((CONVEX, convex), (NON_CONVEX, H**2 + G * H + G * A / 3)):
        guarantee = Guarantee(**constants, expected_utility=True)
        assert guarantee.repeats(K, N, 30) == pytest.approx(8 * term / A**2 * risk)
        halved = Guarantee(**constants | {"a": A / 2, "b": B / 2})
        assert guarantee.samples(K, N) == halved.samples(K, N)


def test_a_finished_run_keeps_its_promise_for_less_than_enumeration():
    exact = estimate(stable_game, 16, "shapley", max_trainings=2**16).values
    planned = plan(16, "shapley", guarantee=STABLE)
    for seed in range(10):
        result = estimate(stable_game, 16, "shapley", guarantee=STABLE, seed=seed)
        assert result.guaranteed
        assert result.converged
        assert result.trainings <= planned.guarantee_trainings < 2**16 / 10
        assert 0 < np.abs(result.values - exact).max() < STABLE["a"]


@pytest.mark.parametrize("cut", [{"max_trainings": 600}, {"stop": "max_updates(40)"}])
def test_a_run_cut_short_does_not_claim_the_guarantee(cut):
    result = estimate(stable_game, 16, "shapley", guarantee=STABLE, **cut)
    assert not result.guaranteed
    assert not result.converged
    assert "guarantee does not hold" in result.warnings[0]


@pytest.mark.parametrize(
    "guarantee", [STABLE, CONVEX | {"a": 0.5, "lipschitz": 0.01, "loss_bound": 0.5}]
)
def test_constants_that_the_marginals_contradict_guarantee_nothing(guarantee):
    assert estimate(stable_game, 16, "shapley", guarantee=guarantee).guaranteed
    result = estimate(lambda c: 100 * stable_game(c), 16, "shapley", guarantee=guarantee)
    assert not result.guaranteed
    assert not result.converged
    assert "its constants allow at most" in result.warnings[0]


def test_a_guarantee_for_players_is_not_claimed_for_their_sums():
    for owners, holds in ((np.arange(16)[::-1], True), (np.arange(16) // 8, False)):
        result = estimate(stable_game, 16, "shapley", guarantee=STABLE, owners=owners)
        assert result.guaranteed == holds


def test_constants_from_numpy_can_be_stored():
    guarantee = STABLE | {"a": np.float32(0.5), "lipschitz": np.int64(1), "orders": np.int64(1)}
    evidence = estimate(stable_game, 4, guarantee=guarantee).evidence
    assert Evidence.from_bytes(evidence.to_bytes()).method == evidence.method


def test_layers_smaller_than_their_sample_are_enumerated():
    strict = STABLE | {"a": 1e-6}
    result = estimate(stable_game, 9, "shapley", guarantee=strict, stop="max_time(600)")
    assert result.guaranteed
    assert result.values == pytest.approx(estimate(stable_game, 9, "shapley").values)


def test_expected_utility_is_guaranteed_only_with_enough_orders():
    guarantee = NON_CONVEX | {"expected_utility": True}
    orders = plan(5, "shapley", guarantee=guarantee).guarantee_orders
    for given, holds in ((orders - 1, False), (orders, True)):
        result = estimate(stable_game, 5, "shapley", guarantee=guarantee | {"orders": given})
        assert result.guaranteed == holds


@pytest.mark.parametrize(
    ("guarantee", "cause"),
    [
        ({"a": 0.1, "b": 0.1}, "lacks `lipschitz`"),
        ({"a": 0.1}, "`b` is missing"),
        (STABLE | {"b": 1}, "below 1"),
        (STABLE | {"steps": 5}, "no use for `steps`"),
        (STABLE | {"expected_utility": True}, "needs the theorem"),
    ],
)
def test_an_incomplete_guarantee_says_what_it_lacks(guarantee, cause):
    with pytest.raises(InputError, match=cause):
        plan(8, guarantee=guarantee)
