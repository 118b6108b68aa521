import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedworth import InputError, estimate
from tests.support import games

SEMIVALUES = ["shapley", "delta", "banzhaf", "beta", "loo"]
players, seeds = st.integers(1, 7), st.integers(0, 10**6)
semivalues = st.sampled_from(SEMIVALUES)


def values(table, method, **parameters):
    result = estimate(games.tabulated(table), int(math.log2(len(table))), method, **parameters)
    assert result.exact
    assert result.converged
    assert not result.stderr.any()
    return result.values


@given(players, seeds)
def test_semivalues_are_their_weights_on_the_layer_means(n, seed):
    table = games.random_table(n, seed)
    means = games.layer_means(table, n)
    expected = {
        "shapley": means.mean(1),
        "banzhaf": means @ [math.comb(n - 1, k) / 2 ** (n - 1) for k in range(n)],
        "beta": means @ games.beta_weights(n, 16, 1),
        "loo": means[:, -1],
        "tmc": means.mean(1),
    }
    for method, wanted in expected.items():
        assert values(table, method) == pytest.approx(wanted, abs=1e-10)
    assert values(table, "beta", alpha=2, beta=3) == pytest.approx(
        means @ games.beta_weights(n, 2, 3)
    )


@pytest.mark.parametrize(
    ("n", "band", "first", "last"),
    [
        (1, "mid", 1, 1),
        (2, "mid", 1, 1),
        (4, "mid", 2, 2),
        (8, "mid", 3, 5),
        (3, "low", 1, 1),
        (10, "low", 2, 3),
        (6, (2, 6), 2, 6),
        (6, "3..4", 3, 4),
    ],
)
def test_delta_is_the_mean_over_its_band(n, band, first, last):
    table = games.random_table(n)
    result = estimate(games.tabulated(table), n, band=band)
    assert result.values == pytest.approx(games.layer_means(table, n)[:, first - 1 : last].mean(1))
    assert any("scored alone" in warning for warning in result.warnings) == (
        first == 1 and band != "mid"
    )


@pytest.mark.parametrize(
    ("band", "cause"),
    [((4, 3), "is empty"), ((2, 9), "number of players, 5"), ((0, 2), "from 1"), ("high", "`mid`")],
)
def test_an_impossible_band_is_refused(band, cause):
    with pytest.raises(InputError, match=cause):
        estimate(games.saturating(5), 5, band=band)


@given(players, seeds)
def test_shapley_values_sum_to_what_all_add(n, seed):
    table = games.random_table(n, seed)
    assert values(table, "shapley").sum() == pytest.approx(table[-1] - table[0])


@given(st.integers(2, 7), seeds, semivalues)
def test_interchangeable_players_are_valued_alike(n, seed, method):
    table = games.random_table(n, seed)
    table[2::4] = table[1::4]
    first, second = values(table, method)[:2]
    assert first == pytest.approx(second)


@given(players, seeds, semivalues)
def test_a_player_who_adds_nothing_gets_nothing(n, seed, method):
    table = games.random_table(n, seed)
    table[1::2] = table[::2]
    assert values(table, method)[0] == pytest.approx(0, abs=1e-12)


@given(players, seeds, semivalues)
def test_values_are_linear_in_the_game(n, seed, method):
    one, other = games.random_table(n, seed), games.random_table(n, seed + 1)
    expected = 2 * values(one, method) - 3 * values(other, method)
    assert values(2 * one - 3 * other + 7, method) == pytest.approx(expected, abs=1e-10)


def test_owners_get_the_sum_of_their_players():
    table = games.random_table(5)
    apart = values(table, "shapley")
    together = values(table, "shapley", owners=[1, 0, 1, 2, 0])
    assert together == pytest.approx([apart[1] + apart[4], apart[0] + apart[2], apart[3]])
