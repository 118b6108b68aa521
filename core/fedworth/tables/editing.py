"""A schema as a file that a person edits."""

import json
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from fedworth.errors import InputError
from fedworth.files import decode
from fedworth.tables.cells.spelling import listed, quoted
from fedworth.tables.reading import fetch
from fedworth.tables.schema import Schema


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
    if not text.lstrip().startswith(("{", "[", "/", "#")):
        raise InputError(
            f"{name} is not a schema in JSON. To infer one from a data file, use --sample."
        )
    try:
        schema = Schema.from_json(json.loads(text, object_pairs_hook=_unique))
    except json.JSONDecodeError as error:
        raise InputError(f"{name}, {_syntax_fault(text, error)}") from None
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


def _syntax_fault(text: str, error: json.JSONDecodeError) -> str:
    """Ours, since `json` and pydantic blame the next line for a stray comma or an open quote."""
    before, rest = text[: error.pos].rstrip(), text[error.pos :]
    line = error.lineno
    # The parser stops at what follows a stray or missing comma, often on the next line.
    line_before = before.count("\n") + 1
    if not rest.strip():
        problem = "the file ends early. Close each [ and {."
    elif re.match(r",\s*[]}]", rest) or (before.endswith(",") and rest[0] in "]}"):
        line, problem = line_before, "a comma follows the last entry. Remove it."
    elif rest[0] in "/#":
        problem = "JSON has no comments. Remove this one."
    elif rest[0] in "'‘’“”„":
        problem = 'put text in straight double quotes, like "age".'
    elif error.msg.startswith(("Unterminated", "Invalid control")):
        problem = "a quote is never closed."
    elif error.msg.startswith("Expecting ','") and rest[0] in '"{[':
        line, problem = line_before, "a comma is missing between two entries."
    else:
        found = quoted(rest.splitlines()[0] or rest[0])
        problem = (
            f"{found} is not valid JSON here. Put text and dates in double quotes, write numbers "
            "like 1234.5, and close each [ and {."
        )
    return f"line {line}: {problem}"
