"""The files with which a buyer or a contributor starts: a pool's schema, and a table to fill in."""

from fedworth.spreadsheet import write_csv
from fedworth.tables import Schema, format_schema
from fedworth_marketplace.db.records import Pool
from fedworth_marketplace.errors import ConflictError


def schema_file(pool: Pool) -> bytes:
    """As `fedworth node join --schema` reads it."""
    return format_schema(Schema.from_json(pool.schema)).encode()


def template_file(pool: Pool) -> bytes:
    """Only headings, since a made-up row that was left in would be scored as a real one."""
    schema = Schema.from_json(pool.schema)
    if schema.image:
        raise ConflictError(
            f"The pool {pool.name!r} is of images, so it has no template. Use an .npz file, or a "
            "folder of pictures for each class."
        )
    return write_csv([*(column.name for column in schema.columns), schema.label], [])
