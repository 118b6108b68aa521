"""Users' files, from bytes to the numbers that a model trains on.

    read_table ─→ Table ─ conform(schema) ─→ Rows ─ Encoding.features ─→ float64 [rows, width]

Images are a `Table` of labels with pixels beside them, and become float32 [rows, channels, height,
width]. Errors and notes quote cells, so they are for the file's owner only.
"""

from fedworth.tables.editing import format_schema, read_schema
from fedworth.tables.encoding import Encoding
from fedworth.tables.formats.folders import zip_folder
from fedworth.tables.images import Images
from fedworth.tables.inference import infer_schema
from fedworth.tables.limits import MAX_BYTES
from fedworth.tables.memory import table_from
from fedworth.tables.reading import read_table
from fedworth.tables.rows import Rows, conform
from fedworth.tables.schema import Column, ImageFormat, Schema
from fedworth.tables.table import Table

__all__ = [
    "MAX_BYTES",
    "Column",
    "Encoding",
    "ImageFormat",
    "Images",
    "Rows",
    "Schema",
    "Table",
    "conform",
    "format_schema",
    "infer_schema",
    "read_schema",
    "read_table",
    "table_from",
    "zip_folder",
]
