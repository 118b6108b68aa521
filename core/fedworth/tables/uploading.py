"""A file that needs options to be read, as one that does not. The API takes no options."""

import io
from pathlib import Path
from typing import Any, Unpack

import pyarrow as pa
import pyarrow.parquet as pq

from fedworth.files import FileOptions
from fedworth.tables.reading import read_table
from fedworth.tables.rows import conform
from fedworth.tables.schema import Schema, schema_is_given
from fedworth.tables.table import Table


@schema_is_given()
def as_parquet(
    path: Path, schema: Schema, **options: Unpack[FileOptions]
) -> tuple[bytes, list[str]]:
    """The schema's columns of a table, and the reader's notes, which name it as a server would.

    A fault is raised here, where rows have their own lines.
    """
    table = read_table(path, **options)
    notes = [
        note.replace(table.name, str(path), 1).replace(str(path), path.name, 1)
        for note in (*table.notes, *conform(table, schema).notes)
    ]
    numeric = {column.name: column.kind == "number" for column in schema.columns}
    columns = {
        name: table.numbers(name) if is_numeric else _texts(table, name)
        for name, is_numeric in (numeric | {schema.label: not schema.classes}).items()
    }
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue(), notes


def _texts(table: Table, column: str) -> Any:
    """As they are written, but with a point for a decimal comma."""
    spellings, codes = table.spellings(column)
    has_commas = table.written(column).mark == ","
    texts = [(tidy or written) if has_commas else written for written, tidy in spellings]
    return pa.array(texts, pa.large_string()).take(codes)
