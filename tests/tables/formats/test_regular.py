import csv
import io
import random

import numpy as np
import pandas as pd
import pytest

from fedworth.errors import InputError
from fedworth.tables import conform, infer_schema, read_table
from fedworth.tables.cells.spelling import clean
from fedworth.tables.formats import regular


def test_arrow_splits_as_the_csv_module_does_or_not_at_all():
    rng, split = random.Random(0), 0
    pieces = ["a", "é", "", " ", '"', '""', '"a,b"', '"5"" disk"', "\n", ",", "\ufeff", "\0", "\\"]
    for _ in range(800):
        cells = ["".join(rng.choices(pieces, k=rng.choice([1, 1, 1, 2]))) for _ in range(4)]
        text = "{},{}\n{},{}\n".format(*cells)
        if body := regular.split_regular(text.encode(), 0, 1, 2, ","):
            split += 1
            reader = csv.reader(io.StringIO(text), strict=True, skipinitialspace=True)
            expected = [(reader.line_num, [*map(clean, row or ["", ""])]) for row in reader]
            rows = zip(*([c.texts[code] for code in c.codes] for c in body.columns), strict=True)
            assert list(zip(body.lines, map(list, rows), strict=True)) == expected, text
    assert split > 50


@pytest.mark.parametrize("flaw", ["", ' "b",1,2,no\n'], ids=["regular", "irregular"])
def test_a_file_of_many_blocks_has_the_values_that_pandas_finds(flaw, monkeypatch):
    monkeypatch.setattr(regular, "_SAMPLE", 2**12)
    monkeypatch.setattr(regular, "_BLOCK", 2**14)
    rng, rows = np.random.default_rng(0), 21_000
    frame = pd.DataFrame(
        {
            "level": np.sort(rng.choice(["a", "b", "c, d"], rows)),
            "x": np.where(rng.random(rows) < 0.01, np.nan, rng.normal(size=rows)),
            "id": rng.permutation(rows),
            "y": rng.choice(["no", "yes"], rows),
        }
    )
    text = frame.to_csv(index=False) + flaw
    expected = pd.read_csv(io.StringIO(text), skipinitialspace=True)
    table = read_table(text.encode())
    schema = infer_schema(table, label="y")
    found = conform(table, schema)
    assert [column.name for column in schema.columns] == ["level", "x"]
    np.testing.assert_array_equal(found.values[:, 0], expected.level.factorize(sort=True)[0])
    np.testing.assert_allclose(found.values[:, 1], expected.x, rtol=1e-12)
    np.testing.assert_array_equal(found.labels, expected.y == "yes")


def test_columns_in_chunks_are_read_like_any_others(monkeypatch):
    monkeypatch.setattr(regular, "_SAMPLE", 2**9)
    monkeypatch.setattr(regular, "_BLOCK", 2**11)
    rows = np.arange(300)
    days = np.datetime64("1970-01-01") + rows
    lines = [
        f"{i},5; −{i} ;{i}%;{day};{day.item():%d/%m/%Y};cafe\u0301  {i};{i // 2};{i or '#REF!'}"
        for i, day in zip(rows, days, strict=True)
    ]
    table = read_table("\n".join(["comma;minus;share;iso;day;name;pair;broken", *lines]).encode())
    assert table.cells_of("comma").texts.array.num_chunks > 1
    np.testing.assert_array_equal(table.numbers("comma"), rows + 0.5)
    np.testing.assert_array_equal(table.numbers("minus"), -rows)
    np.testing.assert_array_equal(table.numbers("share"), rows / 100)
    np.testing.assert_array_equal(table.numbers("pair"), rows // 2)  # more levels than int8 holds
    np.testing.assert_array_equal(table.dates("iso"), rows)
    np.testing.assert_array_equal(table.dates("day"), rows)
    np.testing.assert_array_equal(table.take(rows[::-1]).numbers("comma"), rows[::-1] + 0.5)
    assert table.texts("name") == [f"café {i}" for i in rows]
    with pytest.raises(InputError, match="row 2, column 'broken': a formula gave #REF!"):
        table.numbers("broken")
