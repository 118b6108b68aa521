import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes

from fedworth.tables import Column, Rows, Schema
from fedworth_client.node.wild_cells import clip_wild_cells

LABELS = load_diabetes().target[:100]


def clipped(labels, bounds=None):
    schema = Schema((Column("x", "number"),), "y", (), label_bounds=bounds)
    rows = Rows(schema, np.array(labels, float)[:, None], np.array(labels, float))
    assert np.array_equal(clip_wild_cells(rows, features=False).values, rows.values)
    both = clip_wild_cells(rows, features=True)
    assert bounds or np.array_equal(both.values[:, 0], both.labels)
    return both.labels


@pytest.mark.parametrize(
    "wild", [[999_999_999], [-9999], [99_999] * 40, [-99_999, 99_999, 1e15]], ids=lambda w: w[0]
)
def test_slips_and_codes_are_clipped_to_the_others_range(wild):
    ends = [LABELS.max() if each > 0 else LABELS.min() for each in wild]
    assert clipped([*wild, *LABELS]).tolist() == [*ends, *LABELS]


def test_the_schemas_bounds_tell_a_code_from_a_rare_large_number():
    ratings = [*np.resize([1, 2, 3, 4, 5], 50), 99]
    assert [clipped(ratings, bounds)[-1] for bounds in [(1, 5), (0, 100), None]] == [5, 99, 99]


def test_real_columns_heavy_tails_and_mostly_zeros_are_left_alone():
    draw = np.random.default_rng(0)
    tails = draw.lognormal(0, 1.5, (200, 100))
    claims = tails * (draw.random(tails.shape) < 0.05)
    for column in [*load_breast_cancer().data.T, *tails, *claims, [7], [0] * 99 + [1e9]]:
        assert np.array_equal(clipped(column), column)
