import contextlib
import csv
import io
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from fedworth.errors import InputError
from fedworth.tables import conform, infer_schema, read_table, table_from

FLOATS = st.floats(-1e100, 1e100)


def column(*cells):
    return table_from({"x": cells}, name="t")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["St Mary", "st  mary", " St Mary", "ST_MARY"], ["St Mary"] * 4),
        (["1", "1.0", "1e0", "2.50"], ["1", "1", "1", "2.5"]),
        (["ward 1 12", "ward 11 2"], ["ward 1 12", "ward 11 2"]),
        (["A+", "A-", "-", "None"], ["A+", "A-", "-", "None"]),
        (["007", "007", "7"], ["007"] * 3),
        ([2**63 + 1, 2**63 + 2], ["9223372036854775809", "9223372036854775810"]),
    ],
)
def test_texts_have_one_spelling_for_each_meaning(cells, expected):
    assert column(*cells).texts(" X ") == expected
    assert column(*cells[::-1]).texts("x") == expected[::-1]


def test_taken_rows_keep_their_line_numbers():
    table = read_table(b"x,Owner\n1,a\n\n2,b\n3,?\n", name="t.csv")
    assert table.take([1, 0]).texts("owner") == ["b", "a"]
    assert table.take([True, False, False]).texts("owner") == ["a"]
    assert len(table.take([])) == 0
    with pytest.raises(InputError, match=r"t\.csv, row 5, column 'Owner': the value is missing"):
        table.take([2]).texts("owner")


def test_an_unknown_column_lists_those_there_are():
    with pytest.raises(InputError, match=r"t has no column 'y'\. Its columns are 'x'"):
        column(1).texts("y")


def test_a_repeated_name_matters_only_when_it_is_used():
    table = read_table(b"x,note,Note\n1,a,b\n")
    assert table.texts("x") == ["1"]
    with pytest.raises(InputError, match="columns 2 and 3 are both named"):
        table.texts("note")


@pytest.mark.parametrize("cell", ["about 7", "#DIV/0!", "inf", "1e999", "1_000", "10²", "1,23,4"])
def test_what_is_not_a_finite_number_is_refused(cell):
    with pytest.raises(InputError, match="t, row 2, column 'x'"):
        column("1", cell).numbers("x")


@pytest.mark.parametrize(
    "cells",
    [
        ("2024-02-01", "2024-02-13"),
        ("01/02/2024", "13/02/2024"),
        ("2/1/2024", "2/13/2024 12:00 AM"),
        ("1.2.2024", "13.02.2024"),
        ("1 Feb 2024", "February 13, 2024"),
        ("2024-02-01T00:00:00Z", "2024-02-13 01:00+01:00"),
        (date(2024, 2, 1), pd.Timestamp("2024-02-13")),
    ],
)
def test_dates_are_days_since_1970(cells):
    first = (date(2024, 2, 1) - date(1970, 1, 1)).days
    assert column(*cells).dates("x").tolist() == [first, first + 12]
    assert column(*cells).take([0]).dates("x").tolist() == [first]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("01/02/2024", "day or the month first"),
        ("13/02/24", "century"),
        ("2023-02-29", "not in the calendar"),
        ("45323", "not a date"),
    ],
)
def test_a_doubtful_date_is_refused(cell, cause):
    with pytest.raises(InputError, match=f"row 2, column 'x': .*{cause}"):
        column("2024-01-01", cell).dates("x")


@given(st.lists(FLOATS, min_size=1))
def test_floats_keep_every_bit(values):
    for data in ({"1": values}, pd.DataFrame({"1": values}), np.array([values]).T):
        assert table_from(data, name="t").numbers("1").tolist() == values


def test_a_frames_own_types_and_gaps_are_understood():
    frame = pd.DataFrame(
        {
            "count": pd.array([1, None, 3], dtype="Int64"),
            "colour": pd.Categorical(["red", None, "blue"]),
            "seen": pd.to_datetime(["1970-01-02", None, "1970-01-04"]),
            "smokes": [True, None, False],
            "label": [1.0, 0.0, 1.0],
        }
    )
    table = table_from(frame, name="t")
    schema = infer_schema(table, label="label")
    assert schema.classes == ("0", "1")
    expected = [[1, 1, 1, 1], [np.nan] * 4, [3, 0, 3, 0]]
    np.testing.assert_array_equal(conform(table, schema).values, expected)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"x": [1, 2], "y": [1]}, "'y' has 1 row"),
        ({"x": np.ones((2, 2))}, "one value for each row"),
        ({"x": []}, "no rows"),
        ({}, "0 columns"),
        (np.ones(3), "2-D array"),
    ],
)
def test_data_of_the_wrong_shape_is_refused(data, cause):
    with pytest.raises(InputError, match=cause):
        table_from(data, name="t")


@given(
    st.lists(st.tuples(FLOATS, st.text(',;|\t" \nab')), min_size=1),
    st.sampled_from(",\t|"),
)
@example([(1.5, ";\n;\n;")], ",")
def test_what_a_csv_writer_wrote_is_read_back(rows, delimiter):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows([("x", "remark"), *rows])
    assert read_table(file.getvalue().encode()).numbers("x").tolist() == [x for x, _ in rows]


def test_a_stray_quote_does_not_choose_the_delimiter():
    assert read_table(b'item name;x\nscreen "24;1\ncable;2\n').numbers("x").tolist() == [1, 2]


@given(st.binary() | st.text('01.,; "\nxy?').map(lambda text: f"x,y\n{text}".encode()))
def test_any_content_gives_every_row_or_an_input_error(content):
    with contextlib.suppress(InputError):
        table = read_table(content)
        assert len(conform(table, infer_schema(table, label="y"))) == len(table)
