from datetime import UTC, date, datetime
from decimal import Decimal
from io import BytesIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fedworth.errors import InputError
from fedworth.tables import infer_schema, limits, read_table, reading

NOON = datetime(1970, 1, 3, 12, tzinfo=UTC)
DELTA = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}


def saved(columns, **options):
    pq.write_table(pa.table(columns), content := BytesIO(), **options)
    return content.getvalue()


def read(columns, **options):
    return read_table(saved(columns, **options), name="a.parquet")


@pytest.mark.parametrize(
    ("value", "kind", "expected"),
    [
        (Decimal("1.234"), pa.decimal128(9, 3), 1.234),
        (Decimal("1e-9"), pa.decimal256(50, 12), 1e-9),
        (2.3, pa.float32(), 2.3),
        (np.float16(0.5), pa.float16(), 0.5),
        (-7, pa.int8(), -7),
        (2**63, pa.uint64(), 2.0**63),
        ("2,5", pa.string(), 2.5),
        (None, pa.null(), np.nan),
    ],
)
def test_numbers_of_every_type_keep_their_value(value, kind, expected):
    table = read({"x": pa.array([value, None], kind)})
    np.testing.assert_array_equal(table.numbers("x"), [expected, np.nan])


@pytest.mark.parametrize("int96", [False, True])
@pytest.mark.parametrize(
    ("value", "kind", "days"),
    [
        (date(1969, 12, 30), pa.date32(), -2),
        (NOON, pa.timestamp("ns"), 2.5),
        (NOON, pa.timestamp("ms", "Asia/Tokyo"), 2.5),
    ],
)
def test_dates_and_timestamps_are_days_in_utc(value, kind, days, int96):
    table = read({"x": pa.array([value, None], kind)}, use_deprecated_int96_timestamps=int96)
    np.testing.assert_array_equal(table.dates("x"), [days, np.nan])


@pytest.mark.parametrize("options", [{"row_group_size": 2}, {"use_dictionary": False}, DELTA])
@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.binary()])
def test_texts_are_the_same_however_they_are_stored(kind, options):
    table = read({"a.b": pa.array(["é ", None, "b", "NA", "b"], kind)}, **options)
    assert table.optional_texts("a.b") == ["é", "", "b", "", "b"]


def test_pandas_categories_booleans_and_index():
    frame = pd.DataFrame({"ward": pd.Categorical([*"bab"], [*"abz"]), "ill": [True, False, True]})
    schema = infer_schema(read_table(frame.set_axis([7, 3, 9]).to_parquet()), label="ill")
    assert [(column.name, column.levels) for column in schema.columns] == [("ward", ("a", "b"))]
    assert schema.classes == ("false", "true")


def test_long_ids_stay_distinct():
    assert len(set(read({"x": [2**60, 2**60 + 1]}).texts("x"))) == 2


@pytest.mark.parametrize(
    ("values", "cause"),
    [([[1], [2]], "nested values"), ([{"a": 1}] * 2, "nested values"), ([b"\xff"] * 2, "bytes")],
)
def test_a_column_without_plain_values_is_refused_unless_ignored(values, cause):
    table = read({"odd": values, "x": [1, 2], "y": [0, 1]})
    with pytest.raises(InputError, match=rf"a\.parquet, column 'odd': it holds {cause}.*--ignore"):
        infer_schema(table, label="y")
    assert len(infer_schema(table, label="y", ignore=["odd"]).columns) == 1


@pytest.mark.parametrize(
    ("module", "limit", "cause"),
    [
        (limits, "MAX_LINES", "rows"),
        (limits, "MAX_COLUMNS", "columns"),
        (limits, "MAX_CELLS", "cells"),
        (reading, "MAX_BYTES", "MiB"),
    ],
)
def test_limits_are_checked_before_any_page_is_read(module, limit, cause, monkeypatch):
    content = saved({name: range(50) for name in "abc"})
    pageless = content[:8] + bytes(300) + content[308:]
    with pytest.raises(InputError, match="damaged"):
        read_table(pageless)
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(InputError, match=f"over the limit of .* {cause}"):
        read_table(pageless)


def test_a_long_text_in_every_row_is_held_once_or_refused(monkeypatch):
    monkeypatch.setattr(reading, "MAX_BYTES", 100_000)
    column = {"x": ["w" * 1000] * 1000}
    assert len(read(column).cells_of("x").texts) == 2
    with pytest.raises(InputError, match="unpacked, is over the limit"):
        read(column, **DELTA)


def test_no_damaged_byte_of_the_metadata_ends_the_process():
    content, refused = saved({"x": [1, None]}, store_schema=False), 0
    for at in range(len(content)):
        try:
            assert len(read_table(content[:at] + b"\0" + content[at + 1 :])) == 2
        except InputError:
            refused += 1
    assert refused > 20
