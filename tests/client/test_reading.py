"""How a node reads its file under the pool's schema."""

import pandas as pd
import pytest

from fedworth.errors import InputError
from fedworth.tables import Column, Schema, read_table
from fedworth.tables.dialect import Dialect
from fedworth.tables.fixing import fixed_dialect
from fedworth_client.node.dialects import keep_dialect, kept_dialect
from fedworth_client.node.folder import read_rows

SCHEMA = Schema((Column("x", "number"),), "y", ("no", "yes"))


def test_a_fixed_dialect_is_found_however_its_sheet_was_spelled(tmp_path):
    data = tmp_path / "rows.xlsx"
    pd.DataFrame({"x": [1, 2], "y": ["no", "yes"]}).to_excel(data, sheet_name="Ward A", index=False)
    dialect = fixed_dialect(read_table(data, sheet="ward a"), SCHEMA)
    keep_dialect(tmp_path, data, dialect)
    for sheet, kept in {"ward a": dialect, None: dialect, "Ward B": None}.items():
        assert kept_dialect(tmp_path, data, {"sheet": sheet}) == kept


def test_an_error_suggests_no_option_that_a_node_lacks(tmp_path):
    (data := tmp_path / "rows.json").write_text('[{"x": [1, 2], "y": "no"}]')
    with pytest.raises(InputError, match=r"Give each cell one number, date or text\.$"):
        read_rows(data, SCHEMA, Dialect())
