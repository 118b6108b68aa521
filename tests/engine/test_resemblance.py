"""A validation set that steers the budget to one owner is noticed, and a fair one is not."""

import numpy as np
import pytest

import fedworth
from fedworth.engine.resemblance import resembled
from tests.engine.test_copies import DISTRIBUTIONS, data, draw, sketch_of
from tests.engine.test_gaming import deal


def shifted(rng, rows, by):
    x, y = draw(rng, rows)
    return x + by, y


@pytest.mark.parametrize("kind", DISTRIBUTIONS)
@pytest.mark.parametrize("rows", [5, 400])
def test_a_sample_of_like_owners_resembles_none(kind, rows):
    rng = np.random.default_rng(0)
    owners = [sketch_of(*draw(rng, size, kind)) for size in (1, 10, 100, 100, 2000)]
    assert {resembled(owners, data(*draw(rng, rows, kind))) for _ in range(10)} == {None}


def test_among_unlike_owners_only_a_set_that_leans_to_one_resembles_it():
    rng = np.random.default_rng(1)
    shifts = rng.normal(0, 0.5, (4, 40))
    owners = [sketch_of(*shifted(rng, 300, by)) for by in shifts[:3]]
    assert resembled(owners, data(*shifted(rng, 150, shifts[1]))) == 1
    assert resembled(owners, data(*shifted(rng, 150, np.tile(shifts[:3], (50, 1))))) is None
    assert resembled(owners, data(*shifted(rng, 150, shifts[3]))) is None


def test_a_nonsensical_sketch_is_left_out():
    rng = np.random.default_rng(2)
    own, other = draw(rng, 100), sketch_of(*draw(rng, 100))
    assert resembled([other * 1e300, other, sketch_of(*own)], data(*own)) == 2
    assert resembled([sketch_of(*own)], data(*own)) is None


def test_a_local_valuation_names_the_owner_whose_rows_it_is_scored_on():
    rows, _ = deal()
    options = {"label": "target", "owner": "owner", "model": "ridge"}
    result = fedworth.value(rows, validation=rows[rows.owner == "c"], **options)
    assert any("resembles the rows of c far more" in each for each in result.warnings)
