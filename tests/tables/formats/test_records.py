import numpy as np
import pytest

from fedworth.errors import InputError
from fedworth.tables import limits, read_table
from fedworth.tables.formats import records

ROWS = ['{"x": 1.234, "ill": true}', '{"ill": false, "x": "2,5"}', '{"ill": null}', '{"x": NaN}']


def read(text, charset="utf-8"):
    return read_table(text.encode(charset), name="a.jsonl")


@pytest.mark.parametrize("charset", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("\n".join(ROWS), [1, 2, 3, 4]),
        ("\r\n\r\n".join(ROWS) + "\r\n", [1, 3, 5, 7]),
        ("```json\n# exported\n" + "\n".join(ROWS) + "\n```\n", [3, 4, 5, 6]),
        (f"[{', '.join(ROWS)}]\n", [1, 2, 3, 4]),
    ],
)
def test_keys_line_up_in_any_order_and_an_absent_one_is_missing(text, lines, charset):
    table = read(text, charset)
    np.testing.assert_array_equal(table.numbers("x"), [1.234, 2.5, np.nan, np.nan])
    assert table.optional_texts("ill") == ["True", "False", "", ""]
    assert table.lines.tolist() == lines


REFUSED = {
    "row 2 is not valid JSON": '{"x": 1}\n{"x": \n',
    "row 2 is not valid JSON. .*: line 3, column 9": '[\n{"x": 1},\n{"x": 2 "y": 0}\n]',
    "row 1 is nested too deeply": '{"x": ' + "[" * 100_000,
    "row 2 is not an object": '{"x": 1}\n[2]',
    "row 1 has the key 'x' twice": '{"x": 1, "x": 2}',
    "row 2, column 'x': the value is a list": '{"x": 1, "y": 0}\n{"x": [2]}',
    "row 1, column 'x': the number is infinite": '{"x": Infinity}',
    "no rows of plain values": '{"x": {"0": 1, "1": 2}}',
    "has no rows": "[]",
    "does not end it": '[{"x": 1}, {"x": 2}',
    "limit of 99 cells": "".join(f'{{"x{at}": 1}}\n' for at in range(10)),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_the_file_and_the_cause(cause, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 99)
    with pytest.raises(InputError, match=rf"^a\.jsonl.*{cause}"):
        read(REFUSED[cause]).numbers("x")


def test_the_length_of_a_row_is_limited_and_not_that_of_a_line(monkeypatch):
    monkeypatch.setattr(records, "MAX_LINE_LENGTH", 12)
    rows = [f'{{"x": {number}}}' for number in range(200)]
    assert read(f"[{','.join(rows)}]").numbers("x").tolist() == list(range(200))
    for value in ("1234567", "1" * 99, f'"{"a" * 99}"'):
        with pytest.raises(InputError, match="row 201 is over the limit of 12 characters"):
            read("\n".join([*rows, f'{{"x": {value}}}']))
    with pytest.raises(InputError, match=r"row 201 is not valid JSON.* line 201, column 6"):
        read("\n".join([*rows, '{"x" 1}']))
