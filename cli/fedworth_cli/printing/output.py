"""Printing. Answers go to standard output and all else to standard error. Text is never markup."""

import json
import os
import sys
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, is_dataclass
from pathlib import Path

from fedworth.errors import InputError


def plain(text: str) -> str:
    """Others' text, without the control characters that a terminal would obey."""
    return "".join(
        "\N{REPLACEMENT CHARACTER}"
        if each != "\n" and unicodedata.category(each) in ("Cc", "Cs")
        else each
        for each in text
    )


def say(text: str = "") -> None:
    print(plain(text), flush=True)


def note(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def say_json(document: object) -> None:
    print(json.dumps(document, indent=2, allow_nan=False, default=_encode))


def say_long_json(document: Mapping[str, object], key: str, items: Iterable[object]) -> None:
    """`document`, ending with a list under `key`. Each item is a line, printed as it comes."""
    whole = json.dumps({**document, key: []}, indent=2, allow_nan=False, default=_encode)
    start, _, end = whole.rpartition("]")
    encode = json.JSONEncoder(allow_nan=False, default=_encode).encode
    sys.stdout.write(start)
    sys.stdout.writelines(f"{',' * (at > 0)}\n    {encode(item)}" for at, item in enumerate(items))
    print(f"\n  ]{end}")


def _encode(value: object) -> object:
    return asdict(value) if is_dataclass(value) and not isinstance(value, type) else str(value)


def answer(text: str, document: object, as_json: bool) -> None:
    if as_json:
        say_json(document)
    else:
        say(text)


def save_private(path: Path, content: bytes) -> None:
    """To a new file that only its owner may read."""
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(content)
    except FileExistsError:
        raise InputError(f"{path} already exists. Name a new file.") from None
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def answer_rows(
    rows: Sequence[Mapping[str, str]], document: object, as_json: bool, *, left: int, none: str
) -> None:
    """Each row has its cells by heading. `none` is the note that stands for an empty table."""
    if as_json:
        say_json(document)
    elif rows:
        say_table(list(rows[0]), (list(row.values()) for row in rows), left=left)
    else:
        note(none)


def say_table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], *, left: int = 1, tight: bool = False
) -> None:
    """The first `left` columns are aligned left, and the rest, the numbers, right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=tight)
    for position, heading in enumerate(headings):
        table.add_column(Text(heading), justify="left" if position < left else "right")
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    # Wider than any table, because Rich would otherwise cut an amount or an id to fit.
    Console(width=10_000).print(table)
