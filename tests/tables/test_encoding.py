import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from fedworth.errors import InputError
from fedworth.tables import Column, Encoding, Schema, conform, infer_schema, read_table, table_from

SCHEMA = Schema((Column("t", "text", ("a", "b")), Column("x", "number")), "y", ())


def rows(x, t=None, y=None, **options):
    data = {"x": x, "t": t or ["a"] * len(x), "y": y or [0] * len(x)}
    return conform(table_from(data, name="t"), SCHEMA, **options)


def test_numbers_are_standardised_and_clipped_and_text_is_one_hot():
    encoding = Encoding.fit(SCHEMA, rows([1, 5, None]))
    assert encoding.feature_names == ("t=a", "t=b", "x")
    features = encoding.features(rows([4, 99, -99, None], ["a", "b", "unseen", None]))
    assert features.tolist() == [[1, 0, 0.5], [0, 1, 5], [0, 0, -5], [0, 0, 0]]


def test_a_constant_column_gets_scale_one_despite_rounding():
    assert Encoding.fit(SCHEMA, rows([0.1] * 3)).scales == (1.0,)


def test_without_standardising_numbers_stay_as_they_are():
    encoding = Encoding.fit(SCHEMA, rows([1, 5]), standardise=False)
    assert encoding.features(rows([99, None]))[:, 2].tolist() == [99, 0]


def test_a_numeric_label_is_standardised_but_not_clipped():
    encoding = Encoding.fit(SCHEMA, rows([0, 0], y=[10, 14]))
    assert (encoding.label_mean, encoding.label_scale) == (12, 2)
    assert encoding.targets(rows([0, 0], y=[11, 32])).tolist() == [-0.5, 10]
    with pytest.raises(InputError, match="without their labels"):
        encoding.targets(rows([0], labelled=False))


def test_rows_of_another_schema_are_refused():
    with pytest.raises(InputError, match="another schema"):
        Encoding.fit(Schema(SCHEMA.columns[::-1], "y", ()), rows([1]))


@given(st.lists(st.floats(-1e100, 1e100), min_size=1), st.booleans())
def test_an_encoding_survives_json_exactly(values, standardise):
    encoding = Encoding.fit(SCHEMA, rows(values, y=values), standardise=standardise)
    assert Encoding.from_json(json.loads(json.dumps(encoding.to_json()))) == encoding
    assert np.isfinite(encoding.features(rows([1e100, *values]))).all()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"means": []}, "0 means and 1 scales"),
        ({"means": [float("nan")]}, "finite number"),
        ({"means": [10**400]}, "'means': .* valid number"),
        ({"means": ["1"]}, "'means': .* valid number"),
        ({"scales": [0]}, "positive"),
        ({"label_scale": True}, "'label_scale': .* valid number"),
        ({"standardise": 1}, "'standardise': .* valid boolean"),
        ({"schema": None}, "schema must be an object"),
        ({"clip": 9}, "unknown key"),
    ],
)
def test_a_faulty_encoding_is_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        Encoding.from_json(Encoding.fit(SCHEMA, rows([1, 2])).to_json() | change)


def test_adult_is_encoded_as_scikit_learn_would(shared):
    path = shared / "data" / "adult.csv.gz"
    table = read_table(path)
    validation = table.take(np.arange(300))
    schema = infer_schema(validation, label="income")
    encoding = Encoding.fit(schema, conform(validation, schema))

    frame = pd.read_csv(path, na_values="?").drop(columns="income")
    expected = {}
    for name, cells in frame.items():
        if pd.api.types.is_numeric_dtype(cells):
            scaled = StandardScaler().fit(frame[[name]][:300]).transform(frame[[name]])
            expected[name] = scaled[:, 0].clip(-5, 5)
        else:
            hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
            hot.fit(frame[[name]][:300].dropna())
            names = [f"{name}={level}" for level in hot.categories_[0]]
            expected |= zip(names, hot.transform(frame[[name]]).T, strict=True)
    assert sorted(encoding.feature_names) == sorted(expected)
    np.testing.assert_allclose(
        encoding.features(conform(table, schema)),
        np.column_stack([expected[name] for name in encoding.feature_names]),
        atol=1e-12,
    )


@pytest.mark.parametrize("name", ["heart", "wine"])
def test_the_features_give_the_reference_utility_of_all_owners(shared, name):
    folder = shared / "reference" / name
    expected = json.loads((folder / "expected.json").read_text())
    tables = [read_table(folder / "validation.csv"), read_table(folder / "train.csv")]
    schema = infer_schema(tables[0], label=expected["label"], others=tables[1:])
    validation, train = (conform(table, schema) for table in tables)
    encoding = Encoding.fit(schema, validation)

    def inputs(rows):
        return np.column_stack([encoding.features(rows), np.ones(len(rows))])

    model = LogisticRegression(C=1 / (0.1 * len(train)), fit_intercept=False, tol=1e-10)
    model.fit(inputs(train), encoding.targets(train))
    utility = -log_loss(encoding.targets(validation), model.predict_proba(inputs(validation)))
    everyone = "+".join(sorted(set(tables[1].texts(expected["owner"]))))
    assert utility == pytest.approx(expected["utilities"][everyone], abs=1e-7)


def test_single_precision_features_are_the_double_ones_rounded():
    table = table_from({"x": 1e9 + np.arange(9.0), "c": [*"abc"] * 3, "y": [*"ynn"] * 3}, name="t")
    rows = conform(table, infer_schema(table, label="y"))
    single = Encoding.fit(rows.schema, rows).features(rows, np.float32)
    assert single.dtype == np.float32
    np.testing.assert_allclose(single[:, 0], (np.arange(9) - 4) / np.arange(9).std(), rtol=1e-7)
    assert single[:, 1:].tolist() == np.eye(3).tolist() * 3
