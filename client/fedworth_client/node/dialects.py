"""How a node reads each of its files for a private release. It is inferred once, and then kept."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fedworth.errors import InputError
from fedworth.files import FileOptions, write_file
from fedworth.tables.cells.spelling import fold, listed
from fedworth.tables.dialect import Dialect
from fedworth_client.node.database import Source

FORMAT = "fedworth-dialects/1"
DIALECTS = "dialects.json"
AGAIN = "If it is now written in another way, delete {} and start the node again."


def kept_dialect(folder: Path, data: Source, options: FileOptions) -> Dialect | None:
    """None if there is none for the file, or the owner now names an option that it goes against."""
    if not (dialect := _read(folder).get(str(data.resolve()))):
        return None
    named = {name: value for name, value in options.items() if value is not None}
    if dialect.sheet and fold(dialect.sheet) == fold(options.get("sheet") or ""):
        del named["sheet"]  # the dialect spells it as the workbook does
    return dialect if named.items() <= asdict(dialect).items() else None


def keep_dialect(folder: Path, data: Source, dialect: Dialect) -> None:
    kept = _read(folder) | {str(data.resolve()): dialect}
    document = {"format": FORMAT, "files": {path: asdict(each) for path, each in kept.items()}}
    write_file(folder / DIALECTS, json.dumps(document, indent=2).encode())


def described(dialect: Dialect) -> str:
    """A sentence for the owner, who alone can tell whether it is right."""
    facts = [f"text in {dialect.encoding}"] * bool(dialect.encoding)
    facts += [f"{dialect.delimiter!r} between cells"] * bool(dialect.delimiter)
    facts += [f"the sheet {dialect.sheet!r}"] * bool(dialect.sheet)
    facts += ["no header"] * (dialect.header is False)
    wordings: list[tuple[Any, dict[Any, str]]] = [
        (dialect.marks, {".": "decimal points", ",": "decimal commas", None: "no decimal mark"}),
        (
            dialect.day_first,
            {True: "the day first", False: "the month first", None: "no day order"},
        ),
    ]
    for by_column, words in wordings:
        for value, word in words.items():
            if names := [name for name, own in (by_column or {}).items() if own == value]:
                facts.append(f"{word} in {listed(names, most=3)}")
    return f"For private_ridge the file is always read with: {'; '.join(facts) or 'its own types'}."


def _read(folder: Path) -> dict[str, Dialect]:
    path = folder / DIALECTS
    try:
        document = json.loads(path.read_bytes())
        if document["format"] != FORMAT:
            raise InputError(f"It has the format {document['format']!r}. Upgrade fedworth.")
        return {data: _checked(Dialect(**each)) for data, each in document["files"].items()}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, KeyError, TypeError, AttributeError, InputError) as error:
        raise InputError(f"Cannot use {path} ({error}). Correct it, or delete it.") from error


def _checked(dialect: Dialect) -> Dialect:
    """The owner may have edited it."""
    marks, orders = dialect.marks, dialect.day_first
    if marks is None or not {*marks.values()} <= {".", ",", None}:
        raise InputError('Each of the marks is ".", "," or null.')
    if orders is None or not {*orders.values()} <= {True, False, None}:
        raise InputError("Each of day_first is true, false or null.")
    if dialect.delimiter is not None and len(dialect.delimiter) != 1:
        raise InputError("A delimiter is one character.")
    if dialect.titles is not None and (type(dialect.titles) is not int or dialect.titles < 0):
        raise InputError("The titles are a count of rows.")
    return dialect
