"""An estimator's frame from several sources, or from new rows, keeps what each cell means."""

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fedworth
from fedworth import InputError
from fedworth.learning.own.frames import Columns
from fedworth.tables.sources import as_table

GAP = np.nan


def joined(*sources):
    reads = [(source, as_table(source, "rows")) for source in sources]
    return Columns.of(reads, ["z"]).frame(reads)["z"]


def frames(*columns):
    return [pd.DataFrame({"z": column}) for column in columns]


def same(found, expected):
    pd.testing.assert_series_equal(found, expected, check_index=False, check_names=False)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (["true", "false"], ["false", ""]),
        (["false", ""], ["TRUE", "false"]),
        (["true", "false"], ["", ""]),
        (["1", "2"], ["A", "1"]),
        (["A", "01"], ["01", ""]),
        (["", ""], ["A", "B"]),
        (["1", "2"], ["", "0.5"]),
    ],
)
def test_several_files_are_read_as_pandas_reads_them_in_one(first, second, tmp_path):
    for name, cells in {"first": first, "second": second, "both": first + second}.items():
        (tmp_path / name).write_text("z,k\n" + "".join(f"{cell},1\n" for cell in cells))
    found, expected = (
        joined(tmp_path / "first", tmp_path / "second"),
        pd.read_csv(tmp_path / "both"),
    )
    same(found.astype(object), expected.z.astype(object))


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([True, False], [False, GAP], pd.Series([True, False, False, GAP])),
        ([True, False], [GAP, GAP], pd.Series([True, False, GAP, GAP])),
        ([True, False], [0.5, GAP], pd.Series([1, 0, 0.5, GAP])),
        ([None, None], [0.5, 2], pd.Series([GAP, GAP, 0.5, 2])),
        ([GAP, GAP], ["a", "b"], pd.Series([GAP, GAP, "a", "b"])),
        (pd.Categorical([1, 3]), [1, GAP], pd.Series([1, 3, 1, GAP]).astype("category")),
        (
            pd.Categorical(["low", "mid"], ["low", "mid"], ordered=True),
            pd.Categorical(["high", "low"], ["low", "mid", "high"], ordered=True),
            pd.Series(pd.Categorical(["low", "mid", "high", "low"], ["low", "mid", "high"], True)),
        ),
    ],
)
def test_owners_frames_may_differ_in_type(first, second, expected):
    same(joined(*frames(first, second)), expected)


@pytest.mark.parametrize("library", [pl.DataFrame, pa.table])
def test_the_first_frame_may_have_no_value_in_a_column(library):
    found = joined(library({"z": [None, None]}), library({"z": [1.5, 2.0]}))
    assert pl.Series(found).to_list() == [None, None, 1.5, 2.0]


def test_types_that_do_not_go_together_are_refused():
    with pytest.raises(InputError, match="'z' is of the types Boolean and String"):
        joined(*frames([True, False], ["no", "yes"]))


def test_new_rows_are_read_as_those_that_were_trained_on(tmp_path):
    y = np.arange(40) // 2 % 2
    rows = pd.DataFrame({"ward": np.array(["A", "01"])[y], "blank": GAP, "y": y})
    steps = make_column_transformer((OneHotEncoder(), ["ward"]))
    model = make_pipeline(steps, LogisticRegression())
    result = fedworth.value(rows, label="y", owner=["a", "b"] * 20, model=model)
    assert "the data: column 'blank' has no values." in result.warnings

    (file := tmp_path / "new.csv").write_text("blank,ward\n,01\n")
    assert result.model.predict(file).tolist() == ["1"]
    assert (result.model.predict(pd.concat([rows, rows.y], axis=1)) == y.astype(str)).all()
    with pytest.raises(InputError, match="both named 'ward'"):
        result.model.predict(rows.assign(Ward="A"))
    with pytest.raises(InputError, match="cannot predict from these rows"):
        result.model.predict(rows.assign(ward=0.5))


def test_a_mappings_texts_are_given_as_they_are():
    assert joined({"z": ["", "NA", " two  words"]}).tolist() == ["", "NA", " two  words"]
    same(joined({"z": ["a", GAP]}), pd.Series(["a", GAP]))


def test_labels_that_are_equal_only_in_python_are_refused():
    rows = pd.DataFrame({"x": np.arange(20.0), "y": np.arange(20) % 2})
    with pytest.raises(InputError, match="equal in Python"):
        fedworth.value([rows, rows.astype({"y": bool})], label="y", model=LogisticRegression())


def test_parallel_fits_follow_scikit_learns_configuration():
    rows = pd.DataFrame({"x": np.arange(20.0), "y": np.arange(20) % 2})
    by_name = make_column_transformer(("passthrough", ["x"]))
    model = {"estimator": make_pipeline(StandardScaler(), by_name, LogisticRegression())}
    with config_context(transform_output="pandas"), joblib.parallel_config("threading", n_jobs=2):
        result = fedworth.value([rows, rows], label="y", model=model)
    assert result.chosen_model["inputs"] == "frame"
