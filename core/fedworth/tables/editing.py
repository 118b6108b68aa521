"""A schema as a file that a person edits."""

import json
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from fedworth.errors import InputError
from fedworth.files import decode
from fedworth.tables.cells.spelling import listed, quoted
from fedworth.tables.reading import fetch
from fedworth.tables.schema import Schema

_INFER = "To infer a schema from a data file, use `fedworth admin infer-schema`."


def format_schema(schema: Schema) -> str:
    """JSON with a line for each column."""

    def shown(key: str, value: Any) -> str:
        if key != "columns":
            return json.dumps(value, ensure_ascii=False)
        return "[\n" + ",\n".join(f"    {shown('', column)}" for column in value) + "\n  ]"

    entries = (f'  "{key}": {shown(key, value)}' for key, value in schema.to_json().items())
    return "{\n" + ",\n".join(entries) + "\n}\n"


def read_schema(path: Path | str, *, encoding: str | None = None) -> Schema:
    """Read a schema that `format_schema` wrote and a person may have edited.

    Args:
        path: A JSON file.
        encoding: Such as "cp1250". By default it is detected, and a guess is in the `notes`.

    Raises:
        InputError: It names the file, and the line or the column at fault.
    """
    name = str(path)
    text, notes = decode(fetch(Path(path), name), name, encoding)
    if not text.strip():
        raise InputError(f"{name} is empty. {_INFER}")
    if not text.lstrip().startswith(("{", "[", "/", "#", "`")):
        raise InputError(f"{name} is not a schema in JSON. {_INFER}")
    try:
        schema = Schema.from_json(json.loads(text, object_pairs_hook=_unique))
    except json.JSONDecodeError as error:
        raise InputError(
            f"{name} is not valid JSON. {error.msg}: line {error.lineno}, column {error.colno}. "
            "Look there, and just before, for a stray or missing comma or bracket, a comment, or "
            'text without straight quotes like "age".'
        ) from None
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{name} is nested too deeply, or has too long a number.") from None
    return replace(schema, notes=tuple(notes))


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if twice := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        what = f"Column {quoted(str(fields['name']))}" if "name" in fields else "The schema"
        raise InputError(f"{what} has the key {listed(twice)} twice. Keep one.")
    return fields
