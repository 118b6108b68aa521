import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedworth.errors import InputError
from fedworth.tables import Column, Encoding, Rows, Schema
from fedworth.tables.binning import Binning, _edges

NUMBERS = Schema((Column("x", "number"),), "y", ("no", "yes"))
CELLS = st.one_of(
    st.integers(-50, 50).map(float),
    st.integers(-500, 500).map(lambda n: n / 20),
    st.floats(-1e100, 1e100),
    st.just(np.nan),
)


def rows_of(values, schema=NUMBERS):
    return Rows(schema, np.array(values, float)[:, None], np.zeros(len(values), np.int64))


@given(st.lists(CELLS, min_size=1, max_size=400), st.integers(2, 255))
def test_no_edge_is_a_cell_and_bins_keep_the_order(values, bins):
    binning = Binning.fit(rows_of(values), bins)
    assert not {*binning.cuts[0]} & {*values}
    assert binning.sizes[0] <= bins + 1
    codes = binning.codes(rows_of(np.sort(values)))[:, 0]
    assert ((codes == 0) == np.isnan(np.sort(values))).all()
    assert (np.diff(codes[codes > 0].astype(int)) >= 0).all()


@pytest.mark.parametrize("values", [[0, 1], [0.1, 0.2, 0.3, 7.5], range(60), [1e-9, 2e-9, 1e12]])
def test_few_values_get_a_bin_each(values):
    rows = rows_of(list(values))
    assert len(np.unique(Binning.fit(rows, 255).codes(rows))) == len(rows)


def test_a_flag_that_the_buyers_rows_never_set_is_still_told_apart():
    assert len(np.unique(Binning.fit(rows_of([0] * 9), 255).codes(rows_of([0, 1])))) == 2


def test_even_two_bins_part_a_flag():
    assert len(np.unique(Binning.fit(rows_of([0, 1]), 2).codes(rows_of([0, 1])))) == 2


def test_bins_are_about_equally_full_and_a_wide_gap_gets_an_edge():
    values = np.random.default_rng(0).lognormal(size=2000)
    values[:3] = -1000 - np.arange(3)
    binning = Binning.fit(rows_of(values), 32)
    codes = binning.codes(rows_of(values))[:, 0]
    assert np.bincount(codes).max() < 2 * len(values) / 32
    assert codes[:3].max() < codes[3:].min()


def test_of_too_many_levels_the_commonest_are_kept():
    levels = tuple(f"level {n}" for n in range(300))
    schema = Schema((Column("x", "text", levels),), "y", ("no", "yes"))
    binning = Binning.fit(rows_of([299, 299, 280], schema), 16)
    assert binning.codes(rows_of([0, 280, 299, 270, np.nan], schema))[:, 0].tolist() == [
        1,
        254,
        255,
        0,
        0,
    ]


@pytest.mark.parametrize("bins", [[], [[2, 1]], [[1, 1]], [[1], [2]], [list(range(255))]])
def test_an_encoding_with_unfit_bins_is_refused(bins):
    document = Encoding.fit(NUMBERS, rows_of([1, 2])).to_json()
    with pytest.raises(InputError, match="bins"):
        Encoding.from_json(document | {"bins": bins})


@pytest.mark.parametrize("unit", [1, 1000, 100_000])
def test_values_that_fill_their_grid_still_get_all_their_bins(unit):
    values = np.arange(-4000, 4000) / unit
    edges = _edges(values, 254)
    assert not np.isin(edges, values).any()
    assert np.bincount(np.searchsorted(edges, values)).max() < 2 * len(values) / 254
