"""Options that several commands share."""

import json
import re
from dataclasses import dataclass
from typing import Annotated

from typer import Option

from fedworth.errors import InputError
from fedworth.files import FileOptions

IdempotencyKey = Annotated[
    str | None, Option(help="Your own reference. A repeat with the same one moves no money.")
]
ImageSize = Annotated[
    str | None,
    Option(
        metavar="SIZE", help="Scale and crop picture files to this: 64, or 48x64 (height first)."
    ),
]
Json = Annotated[bool, Option("--json", help="Print JSON, with amounts in minor units.")]


@dataclass(frozen=True)
class FileFlags:
    """Of every command that reads data."""

    header: Annotated[
        bool | None,
        Option(
            "--header/--no-header",
            help="Take a header that looks like data, or name the columns 1, 2, …",
            show_default=False,
        ),
    ] = None
    sheet: Annotated[
        str | None, Option(metavar="NAME", help="Of a workbook. By default, the largest.")
    ] = None
    encoding: Annotated[
        str | None,
        Option(
            metavar="NAME", help="Of data in text files, like cp1250. By default it is detected."
        ),
    ] = None

    @property
    def options(self) -> FileOptions:
        return FileOptions(header=self.header, encoding=self.encoding, sheet=self.sheet)


def parse_image_size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (sides := re.fullmatch(r"([1-9][0-9]{0,5})(?:[xX×]([1-9][0-9]{0,5}))?", text)):
        raise InputError(f"An image size is written like 64 or 48x64, not {text!r}.")
    return int(sides[1]), int(sides[2] or sides[1])


def parse_options(pairs: list[str]) -> dict[str, object]:
    """From `KEY=VALUE` pairs. A value is JSON if it parses as JSON, and text otherwise."""
    options: dict[str, object] = {}
    for pair in pairs:
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not key or not equals:
            raise InputError(f"An option is written KEY=VALUE, like l2=0.1, not {pair!r}.")
        if key in options:
            raise InputError(f"The option {key!r} is given twice. Keep one.")
        try:
            # Python reads NaN and Infinity as numbers, but they are not JSON.
            options[key] = json.loads(text, parse_constant=str)
        except ValueError:
            options[key] = text
    return options
