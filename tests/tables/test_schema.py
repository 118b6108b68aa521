from dataclasses import replace

import pytest

from fedworth.errors import InputError
from fedworth.tables import Column, Schema, format_schema, read_schema

AGE = {"name": "age", "kind": "number"}
PAIN = {"name": "pain", "kind": "text", "levels": ["mild", "severe"]}
DOCUMENT = {"columns": [AGE, PAIN], "label": "ill", "classes": ["no", "yes"]}
MANY = [f"w{n}" for n in range(1000)]


def test_the_stored_form_is_fixed_and_holds_no_notes():
    columns = (Column("age", "number"), Column("pain", "text", ("mild", "severe")))
    schema = Schema(columns, "ill", ("no", "yes"), notes=("a warning",))
    assert schema.to_json() == DOCUMENT
    assert Schema.from_json(DOCUMENT) == schema == replace(schema, notes=())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"lable": "ill"}, "unknown key 'lable'"),
        ({"label": None}, "key 'label': .* valid string"),
        ({"label": " "}, "1 to 200 characters"),
        ({"label": "x" * 201}, "1 to 200 characters"),
        ({"label": "a\ud800"}, "unprintable"),
        ({"label": "Age"}, "'Age' as its label and as a column"),
        ({"classes": "no, yes"}, "key 'classes': .* valid list"),
        ({"classes": [0, 1]}, "key 'classes': .* valid string"),
        ({"classes": ["yes"]}, "two classes or more"),
        ({"classes": ["a", "a "]}, "both 'a' and 'a '"),
        ({"classes": [*MANY, "more"]}, "limit is 1,000"),
        ({"lable": "ill"}, "Did you mean 'label'"),
        ({"label_least": 0, "label_most": 1}, "has classes, so its label cannot have bounds"),
        ({"columns": [AGE | {"least": 0}]}, "'age' of the schema has only 'least'"),
        ({"columns": [AGE | {"min": 0}]}, "unknown key 'min'. Use .*'least', 'most'"),
        ({"columns": [AGE | {"least": "0", "most": 9}]}, "'least' must be a finite number"),
        ({"columns": [AGE | {"least": 9, "most": 9}]}, "least must be below its most"),
        ({"columns": [AGE | {"least": 0, "most": 1e200}]}, "must lie within"),
        ({"columns": [AGE | {"kind": "date", "least": 0, "most": 9}]}, "must be a date in quotes"),
        ({"columns": [PAIN | {"least": 0, "most": 9}]}, "is text, so it cannot have 'least'"),
        ({"columns": []}, "at least one column"),
        ({"columns": ["age"]}, "Column 1 of the schema must be an object"),
        ({"columns": [AGE, {"name": "x"}]}, "Column 'x' of the schema lacks the key 'kind'"),
        ({"columns": [AGE | {"kind": "float"}]}, "kind 'float'"),
        ({"columns": [AGE | {"kind": "text"}]}, "needs levels"),
        ({"columns": [PAIN | {"kind": "number"}]}, "cannot have levels"),
        ({"columns": [AGE] * 5001}, "key 'columns': .* at most 5000"),
        ({"columns": [PAIN | {"name": n, "levels": MANY} for n in MANY[:21]]}, "21,000 features"),
    ],
)
def test_a_faulty_schema_is_refused_with_its_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        Schema.from_json(DOCUMENT | change)


@pytest.mark.parametrize("charset", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_printed_schema_is_read_back_however_an_editor_saves_it(charset, tmp_path):
    seen = {"name": "vu à", "kind": "date", "least": "1969-01-01", "most": "2025-01-01"}
    document = {"columns": [AGE | {"least": 0, "most": 99.5}, seen, PAIN], "label": "cost"}
    document |= {"classes": [], "label_least": -1e20, "label_most": 10}
    schema = Schema.from_json(document)
    (tmp_path / "s.json").write_text(format_schema(schema), encoding=charset, newline="\r\n")
    assert read_schema(tmp_path / "s.json").to_json() == document
    assert schema.columns[1].bounds == (-365, 20089)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        # From Python 3.13 on, `json` names the comma itself.
        ('"severe"]}', '"severe"]},', "(Expecting value: line 5|trailing comma .*: line 4),"),
        ('"number"},', '"number"}', "Expecting ',' delimiter: line 4, column 5"),
        ('"ill",', '"ill", // outcome', "line 6, column 19.* a comment"),
        ('"ill"', "“ill”", "Expecting value: line 6, column 12.* straight quotes"),
        ('"ill"', '"ill', "Invalid control character at: line 6, column 17"),
        ('"ill"', "ill", "Expecting value: line 6, column 12.* straight quotes"),
        ("\n}", "", "Expecting ',' delimiter: line 8, column 1.* bracket"),
        ('"number"', '"number", "kind": "date"', "Column 'age' has the key 'kind' twice"),
        ('"number"', '"numeric"', "Column 'age' of the schema has the kind 'numeric'"),
        ("{\n", "age,pain\n", "is not a schema in JSON.*infer-schema"),
        ("{\n", "```json\n{\n", "line 1, column 1"),
    ],
)
def test_a_slip_in_editing_is_named_with_its_place(old, new, cause, tmp_path):
    text = format_schema(Schema.from_json(DOCUMENT)).replace(old, new)
    (tmp_path / "s.json").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=rf"s\.json.*{cause}"):
        read_schema(tmp_path / "s.json")


def test_an_empty_file_is_called_so(tmp_path):
    (tmp_path / "s.json").write_text("\n")
    with pytest.raises(InputError, match=r"s\.json is empty"):
        read_schema(tmp_path / "s.json")
