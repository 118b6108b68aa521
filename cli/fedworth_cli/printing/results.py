"""The files that a valuation's result goes to. Each is tried before anything is run or paid."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from fedworth.errors import InputError

ReportFile = Annotated[
    Path | None, Option("--report", metavar="FILE", help="Write a report here, as one HTML page.")
]
ModelFile = Annotated[
    Path | None, Option("--out", metavar="FILE", help="A new file for the model, in safetensors.")
]
CsvFile = Annotated[
    Path | None, Option("--csv", metavar="FILE", help="Write the values and payouts here.")
]

_OURS = {"--report": b"<title>Valuation report: ", "--csv": b"\xef\xbb\xbfplayer,rows,method,"}
"""What is near the start of a file that an earlier run wrote. No other file is replaced."""


def check_writable(paths: dict[str, Path | None]) -> None:
    """By the option that names each."""
    given = {option: path for option, path in paths.items() if path}
    if len({os.path.realpath(path) for path in given.values()}) < len(given):
        raise InputError(f"Give each of {', '.join(given)} a file of its own.")
    for option, path in given.items():
        try:
            _try(option, path)
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def write(path: Path, content: bytes, remedy: str = "") -> None:
    try:
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. {remedy}".strip()) from error


def _try(option: str, path: Path) -> None:
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: {path.parent} is not a folder.")
    if not path.exists():
        path.touch(exist_ok=False)
        path.unlink()
        return
    if option in _OURS and path.is_file():
        with path.open("r+b") as file:
            start = file.read(1024)
        if not start or _OURS[option] in start:
            return
    raise InputError(f"{path} already exists. Give {option} a new file.")
