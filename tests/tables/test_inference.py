import numpy as np
import pytest

from fedworth.errors import InputError
from fedworth.tables import Column, infer_schema, table_from

ROWS = 40
DISTINCT = np.random.default_rng(0).permutation(100_000)[:ROWS]


def infer(cells, name="x"):
    data = {name: cells, "other": np.ones(ROWS), "y": np.arange(ROWS) % 2}
    return infer_schema(table_from(data, name="t"), label="y")


def labelled(labels):
    return table_from({"x": np.ones(len(labels)), "y": labels}, name="t")


def test_levels_are_the_tables_own_and_classes_are_everyones():
    sample = table_from({"Pain": ["b", "A", "a"], "n": [1, 2, 3], "Y": [10, 2, 2]}, name="sample")
    other = table_from({"pain": ["c"], "y": ["9.0"], "owner": ["z"]}, name="other")
    schema = infer_schema(sample, label="y", ignore=["N", "owner"], others=[other])
    assert schema.columns == (Column("Pain", "text", ("A", "b")),)
    assert (schema.label, schema.classes) == ("Y", ("2", "9", "10"))
    assert "never '9'" in schema.notes[-1]


def test_ignoring_a_column_that_is_nowhere_is_an_error():
    with pytest.raises(InputError, match="no column 'z'"):
        infer_schema(labelled([0, 1]), label="y", ignore=["z"])


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("id", DISTINCT),
        ("PatientID", DISTINCT),
        ("user_id", np.arange(ROWS) % 25),
        ("Record No.", DISTINCT),
        ("Unnamed: 0", np.arange(ROWS)),
        ("email", [f"p{n}@example.org" for n in DISTINCT]),
        ("id", ["A17", *DISTINCT[1:]]),
    ],
)
def test_ids_are_left_out_with_a_warning(name, cells):
    schema = infer(cells, name)
    assert [column.name for column in schema.columns] == ["other"]
    assert schema.notes == (f"t: column {name!r} looks like an id, so it was left out.",)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("price", DISTINCT),
        ("uric acid", DISTINCT),
        ("LIPID", DISTINCT),
        ("body mass index", DISTINCT),
        ("atomic number", DISTINCT),
        ("day", np.arange(ROWS)),
        ("ID", DISTINCT / 7),
        ("index", np.arange(ROWS) % 10),
    ],
)
def test_measurements_are_never_taken_for_ids(name, cells):
    assert infer(cells, name).columns[0].name == name
    assert infer(cells, name).columns[0].kind == "number"


def test_dates_are_neither_ids_nor_levels():
    assert infer(np.datetime64("2024-01-01") + np.arange(ROWS)).columns[0].kind == "date"


@pytest.mark.parametrize("form", ["{} kg", "{}/80"])
def test_measurements_written_as_text_are_refused(form):
    with pytest.raises(InputError, match=r"row 1, column 'x': .* looks like a measurement"):
        infer([form.format(100 + n) for n in range(ROWS)])


@pytest.mark.parametrize("strays", [1, 25])
def test_text_among_numbers_names_the_cell(strays):
    with pytest.raises(InputError, match="t, row 3, column 'x': 'not taken' is not a number"):
        infer([1, 2, *["not taken"] * strays, *DISTINCT][:ROWS])


@pytest.mark.parametrize(
    ("cells", "note"),
    [
        (["?"] * ROWS, "has no values, so it was left out"),
        (["mild", "mild."] * (ROWS // 2), "has both 'mild', 'mild.'"),
        (np.arange(ROWS), "was kept as a measurement"),
    ],
)
def test_doubts_are_noted(cells, note):
    assert note in infer(cells).notes[0]


def test_too_many_levels_are_refused():
    table = table_from({"x": [f"w{n // 2}" for n in range(2002)], "y": [0, 1] * 1001}, name="t")
    with pytest.raises(InputError, match="'x' has 1,001 different texts"):
        infer_schema(table, label="y")


def test_one_class_is_not_enough():
    with pytest.raises(InputError, match="only the class 'yes'"):
        infer_schema(labelled(["yes", "yes", "YES"]), label="y")


@pytest.mark.parametrize("labels", [DISTINCT, [0.1, 0.25, 0.7], np.repeat(DISTINCT, 5)])
def test_a_continuous_label_needs_regression(labels):
    with pytest.raises(InputError, match="looks like a measurement"):
        infer_schema(labelled(labels), label="y")
    assert infer_schema(labelled(labels), label="y", regression=True).classes == ()


def test_a_hundred_numbered_classes_are_classes():
    schema = infer_schema(labelled(np.arange(300) % 100), label="y")
    assert schema.classes == tuple(map(str, range(100)))


def test_a_dash_is_a_class_beside_a_plus_but_a_gap_among_numbers():
    assert infer_schema(labelled(["+", "-"]), label="y").classes == ("+", "-")
    with pytest.raises(InputError, match="row 3, column 'y': the value is missing"):
        infer_schema(labelled([0, 1, "-"]), label="y")
