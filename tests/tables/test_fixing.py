"""From files: changing one row moves a private release by no more than its sensitivity."""

import io
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import torch

from fedworth.engine import encode
from fedworth.errors import InputError
from fedworth.learning.private.mechanism import Mechanism
from fedworth.tables import Column, Encoding, ImageFormat, Schema, conform, read_table
from fedworth.tables.fixing import fixed_dialect
from fedworth.tables.reading import read_as

SCHEMA = Schema(
    (
        Column("x", "number", bounds=(0, 2000)),
        Column("seen", "date", bounds=(19723, 20089)),
        Column("town", "text", ("Malmö", "Rome")),
    ),
    "y",
    ("no", "yes"),
)
MECHANISM = Mechanism(SCHEMA, 1, 1e-6)
USUAL = ["1.234", "01/12/2024", "Malmö", "yes"]


def saved(rows, form):
    frame = pd.DataFrame([*[USUAL] * 1000, *rows], columns=["x", "seen", "town", "y"])
    if form == "json":
        return frame.to_json(orient="records", lines=True, force_ascii=False).encode()
    if form == "parquet":
        return frame.to_parquet()
    return frame.to_csv(index=False, sep=form).encode()


def sums(table):
    data = encode(Encoding.from_bounds(SCHEMA), conform(table, SCHEMA), torch.device("cpu"))
    return MECHANISM.exact(data).astype(float)


def moved(one, other):
    return np.linalg.norm(sums(one) - sums(other)) / MECHANISM.sensitivity


ROW = ["1.5", "13/01/2024", "Rome", "no"]
CHANGED = {"mark": ["1,5", *ROW[1:]], "order": [ROW[0], "01/13/2024", *ROW[2:]]}


@pytest.mark.parametrize("form", [",", ";", "json", "parquet"])
@pytest.mark.parametrize("change", CHANGED)
def test_one_cell_sways_an_inferred_dialect_but_not_a_fixed_one(form, change):
    files = [saved([row], form) for row in (ROW, CHANGED[change])]
    assert moved(*map(read_table, files)) > 100
    dialect = fixed_dialect(read_table(saved([ROW] * 3, form)), SCHEMA)
    assert moved(*(read_as(file, dialect) for file in files)) <= 1


def test_one_stray_byte_changes_no_other_row():
    file = saved([ROW] * 3, ",")
    stray = file.removesuffix(b"Rome,no\n") + b"R\xf4me,no\n"
    assert moved(read_table(file), read_table(stray)) > 100
    with pytest.raises(InputError, match="row 1004: these bytes are not text in utf-8"):
        read_as(stray, fixed_dialect(read_table(file), SCHEMA))


@pytest.mark.parametrize("change", CHANGED)
def test_two_nodes_whose_files_differ_in_a_row_never_fix_opposite_dialects(change):
    read = 0
    for rows in range(1, 6):
        for other in ([ROW], [CHANGED[change]], [USUAL]):
            files = [
                saved([CHANGED[change]] * rows + last, ",") for last in ([CHANGED[change]], other)
            ]
            with suppress(InputError):
                tables = [read_as(file, fixed_dialect(read_table(file), SCHEMA)) for file in files]
                assert moved(*tables) <= 1
                read += 1
    assert read >= 5
    file = saved([CHANGED[change]], ",")
    with pytest.raises(InputError, match=r"could (mean|have the day)"):
        sums(read_as(file, fixed_dialect(read_table(file), SCHEMA)))


def test_the_delimiter_and_the_first_row_stay_as_they_were_fixed():
    schema = Schema((Column("2", "number"),), "1", ("a b", "c"))
    dialect = fixed_dialect(read_table(b"c,1\nc,2\nc,3\n", header=False), schema)
    changed = b"a b,\nc,2\nc,3\n"
    assert (len(read_table(changed, header=False)), len(read_as(changed, dialect))) == (2, 3)
    assert read_as(b"c;1\nc;2\n", dialect).columns == ("1",)


def test_a_quote_cannot_hide_other_rows():
    dialect = fixed_dialect(read_table(file := saved([ROW] * 3, ",")), SCHEMA)
    hiding = file.replace("Malmö".encode(), b'"open', 1).replace(b"Rome", b'5"', 1)
    assert len(read_table(hiding)) == 3
    with pytest.raises(InputError, match="runs across lines 2 to 1002"):
        read_as(hiding, dialect)


def test_another_format_is_not_inferred_anew():
    dialect = fixed_dialect(read_table(saved([ROW] * 3, "parquet")), SCHEMA)
    with pytest.raises(InputError, match="not in the format or layout"):
        read_as(saved([ROW] * 3, ","), dialect)


def test_one_pixel_cannot_change_the_scale_of_all():
    def images(last):
        np.savez(file := io.BytesIO(), x=np.r_[np.ones(31, int), last].reshape(2, 4, 4), y=[0, 1])
        return file.getvalue()

    schema = Schema((), "y", ("0", "1"), image=ImageFormat(1, 4, 4))
    dialect = fixed_dialect(read_table(images(1)), schema)
    assert len(read_as(images(0), dialect)) == 2
    with pytest.raises(InputError, match="not in the format or layout"):
        read_as(images(-1), dialect)
