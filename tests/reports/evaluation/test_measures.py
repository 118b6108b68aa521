import numpy as np
import pytest
from scipy import stats

from fedworth.reports.evaluation import measures
from fedworth.reports.evaluation.removal import ranking, removal_curves, sparse_counts


def test_wad_of_a_curve_worked_by_hand():
    curve = np.array([[0.9, 0.8, 0.6, 0.5]])
    assert measures.weighted_drop(curve, np.arange(4)) == pytest.approx([0.1 + 0.3 / 2 + 0.4 / 3])


def test_wad_is_the_first_of_the_two_published_forms():
    a = np.random.default_rng(0).random(9)
    first = sum(sum(a[i - 1] - a[i] for i in range(1, j + 1)) / j for j in range(1, 9))
    assert measures.weighted_drop(a[None], np.arange(9)) == pytest.approx([first])


def test_wad_joins_sparse_points_by_straight_lines():
    sparse = measures.weighted_drop(np.array([[1.0, 0.8, 0.2]]), np.array([0, 1, 4]))
    assert sparse == pytest.approx([0.2 + 0.4 / 2 + 0.6 / 3 + 0.8 / 4])


def test_variation_is_scipys_and_is_never_negative():
    figures = np.array([0.3, 0.5, 0.2, 0.9])
    assert measures.variation(figures) == pytest.approx(stats.variation(figures, ddof=1))
    assert measures.variation(-figures) == measures.variation(figures)
    assert np.isnan([measures.variation(figures[:1]), measures.variation(np.zeros(3))]).all()


def test_the_band_is_scipys_percentile_bootstrap():
    curves = np.random.default_rng(0).exponential(size=(30, 4))
    theirs = stats.bootstrap((curves,), np.mean, method="percentile", random_state=1)
    assert measures.band(curves) == pytest.approx(np.array(theirs.confidence_interval), abs=0.03)


def test_roc_and_auc_worked_by_hand_with_a_tie():
    # From the lowest value up: flipped, sound, a tie of both, and two sound.
    values = np.array([[3.0, 1, 5, 2, 3, 4]])
    flipped = np.array([[True, True, False, False, False, False]])
    assert measures.detection_auc(values, flipped) == pytest.approx([(4 + 2.5) / 8])
    found = measures.detection_roc(values, flipped)[0]
    assert found[[0, 25, 30, 50, 100]] == pytest.approx([0.5, 0.5, 0.6, 1, 1])


def test_a_rising_roc_counts_at_its_top():
    values, flipped = np.arange(101.0)[None], np.zeros((1, 101), bool)
    for sound_below in range(100):
        flipped[0] = values[0] == sound_below
        assert measures.detection_roc(values, flipped)[0].round().argmax() == sound_below


def test_rank_correlations_are_scipys_and_undefined_for_equal_values():
    values = np.random.default_rng(0).integers(6, size=(3, 20)).astype(float)
    theirs = stats.spearmanr(values, axis=1).statistic
    assert measures.rank_correlations(values) == pytest.approx(theirs)
    assert measures.agreement(values) == pytest.approx((theirs.sum() - 3) / 6)
    assert np.isnan(measures.rank_correlations(np.array([[1.0, 2], [3, 3]]))[1]).all()


def test_curves_are_one_batch_in_which_no_coalition_comes_twice():
    batches = []

    def game(coalitions):
        batches.append(len(coalitions))
        return coalitions @ np.array([1.0, 10, 100])

    curves = removal_curves(game, np.array([[2, 0, 1], [2, 1, 0]]), np.arange(4))
    assert curves.tolist() == [[111, 11, 10, 0], [111, 11, 1, 0]]
    assert batches == [5]


def test_ties_follow_the_shuffle_and_not_the_file():
    assert ranking(np.array([0.0, 0, 5, 0]), np.array([3, 0, 2, 1])).tolist() == [2, 3, 0, 1]


@pytest.mark.parametrize("players", [2, 16, 17, 18, 100, 5000])
def test_sparse_counts_rise_from_none_to_all(players):
    counts = sparse_counts(players)
    assert (counts[0], counts[-1], len(counts)) == (0, players, min(players + 1, 17))
    assert np.diff(counts).min() == np.diff(counts)[-1] == 1
