"""A file that pandas and Excel both open is read, or the message names the true cause."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

import fedworth
from fedworth.errors import InputError
from fedworth.tables import Column, Schema, conform, infer_schema, read_table, table_from
from fedworth.tables.uploading import as_parquet


def read(text, **options):
    return read_table(text.encode(), name="a.csv", **options)


def column(cells, delimiter=";"):
    lines = (f'"{cell}"{delimiter}{n // 2 % 2}\n' for n, cell in enumerate(np.resize(cells, 80)))
    return read(f"x{delimiter}y\n" + "".join(lines))


def inferred(table):
    return conform(table, infer_schema(table, label="y"))


def listing(*levels):
    return Schema((Column("x", "text", levels),), "y", ("0", "1"))


@pytest.mark.parametrize(
    ("one", "other"), [("MS", "mS"), ("a b", "a_b"), ("250.1", "250.10"), ("01", "1")]
)
def test_merged_levels_are_named_and_a_schema_with_both_keeps_them_apart(one, other):
    table = column([one, other, "V1", "V2", "V3"], ",")
    rows = inferred(table)
    assert rows.values[0] == rows.values[1]
    (note,) = rows.notes
    assert rows.schema.notes == (note,)
    assert f"{one!r}" in note
    assert f"{other!r}" in note
    apart = conform(table, Schema.from_json(listing(other, one, "V1", "V2", "V3").to_json()))
    assert (apart.values[:3, 0].tolist(), apart.notes) == ([1, 0, 2], ())


def test_a_third_spelling_is_neither_of_two_that_are_kept_apart():
    rows = conform(column(["ms", "OHM"]), listing("mS", "MS", "ohm"))
    np.testing.assert_array_equal(rows.values[:2, 0], [np.nan, 2])
    assert "counted 'OHM' as 'ohm'" in rows.notes[0]
    assert "'ms' is not one of the schema's levels" in rows.notes[1]


def test_namibia_is_missing_with_a_note_unless_the_schema_lists_it():
    table = column(["NA", "DE", "", "ZA"])
    rows = inferred(table)
    assert np.isnan(rows.values[0, 0])
    assert "counted 'NA' as missing" in rows.notes[0]
    listed = conform(table, listing("DE", "NA", "ZA"))
    np.testing.assert_array_equal(listed.values[:4, 0], [1, 0, np.nan, 2])
    assert listed.notes == ()


def test_classes_and_owners_are_treated_like_levels():
    table = read("x,y\n1,NA\n2,mS\n3,MS\n")
    schema = Schema((Column("x", "number"),), "y", ("MS", "NA", "mS"))
    assert conform(table, schema).labels.tolist() == [1, 2, 0]
    with pytest.raises(InputError, match=r"row 2.*missing.*If 'NA' is a value"):
        conform(table, replace(schema, classes=("MS", "mS")))
    rows = {"x": np.arange(40.0) % 7, "y": np.arange(40) % 2, "site": ["ab", "AB", "c", "c"] * 10}
    result = fedworth.value(rows, label="y", owner="site", model="ridge")
    assert any("column 'site': counted 'ab' as 'AB'" in note for note in result.warnings)


def test_a_heading_that_is_guarded_against_formulas_answers_to_its_name():
    assert read("'-log p,y\n2,a\n").numbers("-log p").tolist() == [2]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        ([f"{5 * n}%" for n in range(1, 9)], [n / 20 for n in range(1, 9)]),
        ([f"${n}.39" for n in range(80)], [float(f"{n}.39") for n in range(80)]),
        (["12,5 %", "0", "-7 %", "-"], [0.125, 0, -0.07, np.nan]),
        (["$1,200", "-$3", "$-4", "($5)", "6"], [1200, -3, -4, -5, 6]),
        (["2,39 €", "1.234 €", "€ 1 000,5"], [2.39, 1234, 1000.5]),
    ],
)
@pytest.mark.parametrize("delimiter", ",;")
def test_percentages_and_prices_are_numbers(cells, numbers, delimiter):
    rows = inferred(column(cells, delimiter))
    assert rows.schema.columns[0].kind == "number"
    np.testing.assert_array_equal(rows.values[: len(cells), 0], numbers)


@pytest.mark.parametrize(
    ("odd", "form", "cause"),
    [
        ("€7", "${}", "'€7' is not in the unit of '\\$1'"),
        ("7", "{}%", "'7' is not in the unit of '1%'"),
        ("1.234 €", "{} €", "could mean 1.234 or 1234"),
        ("free", "${}", "'free' is not a number"),
    ],
)
def test_an_amount_with_no_one_meaning_is_an_error(odd, form, cause):
    with pytest.raises(InputError, match=f"row 42, column 'x': .*{cause}"):
        inferred(column([*map(form.format, range(1, 41)), odd]))


def test_amounts_stay_levels_beside_words_and_where_a_schema_says_so():
    assert inferred(column(["5%", "10%", "more"])).schema.columns[0].levels == ("10%", "5%", "more")
    assert conform(column(["5%", "10%"]), listing("10%", "5%")).values[:2, 0].tolist() == [1, 0]


@pytest.mark.parametrize("form", ["{} mg", "{}:00"])
def test_a_few_measurements_that_become_levels_have_a_note(form):
    schema = inferred(column([form.format(n) for n in (5, 10, 20)])).schema
    assert "kept as levels with no order" in schema.notes[0]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["18.00.00", "19.00.00"], "'18.00.00' is a time of day. Write it as a number of hours"),
        (["10.10.10", "18.00.00"], "is a time of day, or a date that does not say which century"),
        (["31.01.24"], "'31.01.24' does not say which century"),
        ([f"9:{n}:00" for n in range(10, 60)], "'9:10:00' looks like a time of day"),
    ],
)
def test_a_time_of_day_is_called_one(cells, cause):
    with pytest.raises(InputError, match=cause):
        inferred(column(cells))


def test_a_time_with_points_may_follow_a_date():
    assert inferred(column(["02.01.1970 18.00.00", "1970-01-03"])).values[0, 0] == 1.75


@pytest.mark.parametrize("delimiter", "\t;|")
@pytest.mark.parametrize(
    "cells", [("36,5", "red", "yes"), ("36,5", "1,5 %", "yes"), ("1 234", "ward 1", "yes")]
)
def test_without_a_header_a_comma_or_space_within_cells_parts_nothing(delimiter, cells):
    table = read((delimiter.join(cells) + "\n") * 80, header=False)
    assert (table.columns, table.texts("3")[0]) == (("1", "2", "3"), "yes")
    assert table.numbers("1")[0] in (36.5, 1234)


@pytest.mark.parametrize(
    "title", ["Heart study\n", "Heart study,,\n", "Export\n\nMade by,Ann\n", "Ann, Bo, Cy, Di\n"]
)
def test_without_a_header_a_title_is_skipped_with_a_note(title):
    table = read(title + "36.5,red,yes\n37,blue,no\n" * 40, header=False)
    assert (len(table), table.lines[0]) == (80, title.count("\n") + 1)
    assert "of text above it" in table.notes[0]


@pytest.mark.parametrize("first", ["red,,", "red", "green,1", "7"])
def test_a_first_row_with_gaps_is_no_title(first):
    assert len(read(f"{first}\n" + "red,1,yes\nblue,2,no\n" * 4, header=False)) == 9


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("short", [1, 40, 79])
def test_rows_may_leave_out_their_last_empty_cells(delimiter, short):
    rows = [["y", "seen at", "x", "remark"]]
    rows += [
        [n % 2, "2024-01-31 10:00", n, "late"][: 4 - (n < short) * (1 + n % 2)] for n in range(80)
    ]
    text = "".join(delimiter.join(map(str, row)) + "\n" for row in rows)
    table, expected = read(text), pd.read_csv(io.StringIO(text), sep=delimiter)
    np.testing.assert_array_equal(table.numbers("x"), expected.x)
    assert table.optional_texts("remark") == expected.remark.fillna("").tolist()
    assert "too few cells, first row 2" in table.notes[0]


def test_commas_between_spaces_are_not_taken_for_short_rows():
    table = read("23,82 x,y yes\n23,29 red yes\n29,91 red no\n52,3 blue no\n", header=False)
    assert table.numbers("1").tolist() == [23.82, 23.29, 29.91, 52.3]


def test_short_rows_count_as_their_rectangle(monkeypatch):
    monkeypatch.setattr("fedworth.tables.limits.MAX_CELLS", 99)
    with pytest.raises(InputError, match="limit of 99 cells"):
        read(",".join("abcdefghij") + "\n" + "1,2\n" * 10)


def test_a_header_of_numbers_is_one_if_pandas_wrote_it_or_the_user_says_so():
    frame = pd.DataFrame([[1.5, "a", "yes"], [2.5, "b", "no"]])
    assert read(frame.to_csv(index=False)).columns == ("0", "1", "2")
    years = frame.to_csv(index=False, header=["2019", "kind", "y"])
    with pytest.raises(InputError, match=r"looks like data.*Add a row of names.*--header"):
        read(years)
    table = read(years, header=True)
    assert (table.numbers("2019").tolist(), table.notes) == ([1.5, 2.5], ())


def svmlight(**options):
    dump_svmlight_file([[1.5, 0, 2], [0, 3, 0]], [1, -1], file := io.BytesIO(), **options)
    return file.getvalue().decode()


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("@RELATION iris\n@ATTRIBUTE x REAL\n@DATA\n1\n", "an ARFF file"),
        ("% A remark\r\n%\r\n\r\n" * 500 + "@relation 'a b'\r\n@data\r\n", "an ARFF file"),
        (svmlight(), "a libsvm"),
        (svmlight(comment="Made here", query_id=[1, 2]), "a libsvm"),
        ("+1 3:1 11:1 14:1 \n-1 5:1\n", "a libsvm"),
        ("%%MatrixMarket matrix coordinate real general\n", "a Matrix Market"),
    ],
)
def test_other_text_formats_are_refused_by_name(text, name):
    with pytest.raises(InputError, match=f"a.csv is {name}"):
        read(text)


def test_times_between_spaces_are_no_libsvm():
    assert len(read("1 9:00 17:30\n0 8:15 12:00\n", header=False)) == 2


@pytest.mark.parametrize("options", [{"sheet": 0}, {"header": "yes"}, {"encoding": 8}])
def test_an_option_of_the_wrong_type_is_named(options):
    with pytest.raises(InputError, match=f"`{next(iter(options))}` is"):
        read("x,y\n1,2\n", **options)


def test_what_is_uploaded_gives_the_same_rows_without_options(tmp_path):
    text = "Title\n1.234;Łódź;1,5;13/01/2024;secret;NA\n0,5;NA;2,5;01/02/2024;secret;EU\n"
    (path := tmp_path / "a.csv").write_bytes(text.encode("cp1250"))
    levels = {"2": ("NA", "Łódź"), "3": ("1.5", "2.5")}
    texts = (Column(name, "text", each) for name, each in levels.items())
    schema = Schema((Column("1", "number"), *texts, Column("4", "date")), "6", ("EU", "NA"))
    uploaded = read_table(as_parquet(path, schema, header=False, encoding="cp1250")[0])
    rows = conform(uploaded, schema)
    assert rows.values.tolist() == [[1234, 1, 0, 19735], [0.5, 0, 1, 19754]]
    assert (rows.labels.tolist(), uploaded.has("5")) == ([1, 0], False)


def test_a_frames_own_missing_values_need_no_note():
    table = table_from({"job": ["cook", float("nan"), "pilot"] * 4, "y": [0, 1] * 6}, name="rows")
    rows = conform(table, infer_schema(table, label="y"))
    assert (np.isnan(rows.values[:, 0]).sum(), list(rows.notes)) == (4, [])
