"""The passphrase of private keys. Never an argument, which other users of a machine can read."""

import getpass
import os
import sys
import unicodedata
from pathlib import Path
from typing import Annotated

from typer import Option

from fedworth.errors import InputError
from fedworth.files import decode

_MAX_BYTES = 1000
"""OpenSSL takes little more."""

PassphraseFile = Annotated[
    Path | None,
    Option(
        envvar="FEDWORTH_PASSPHRASE_FILE",
        metavar="FILE",
        help="Holds the private keys' passphrase. Or set FEDWORTH_PASSPHRASE.",
    ),
]
NewPassphraseFile = Annotated[
    Path | None,
    Option(metavar="FILE", help="Or set FEDWORTH_NEW_PASSPHRASE. Otherwise it is asked for."),
]
Remove = Annotated[bool, Option("--remove", help="Keep the keys unencrypted from now on.")]


def present(file: Path | None, *, needed: bool) -> bytes | None:
    """From the file or the environment or, if it is `needed`, from a person."""
    text = _given(file, "FEDWORTH_PASSPHRASE")
    if text is None and needed and sys.stdin.isatty():
        text = getpass.getpass("Passphrase: ")
    return None if text is None else _encoded(text)


def new(file: Path | None, *, remove: bool) -> bytes | None:
    if remove:
        if file:
            raise InputError("Give --remove or --new-passphrase-file, but not both.")
        return None
    text = _given(file, "FEDWORTH_NEW_PASSPHRASE")
    if text is None:
        if not sys.stdin.isatty():
            raise InputError("Set FEDWORTH_NEW_PASSPHRASE, or give --new-passphrase-file.")
        text = getpass.getpass("New passphrase: ")
        if getpass.getpass("Again: ") != text:
            raise InputError("The two differ, so nothing was changed.")
    return _encoded(text)


def _given(file: Path | None, variable: str) -> str | None:
    if file is None:
        return os.environ.get(variable) or None
    try:
        with file.open("rb") as opened:
            content = opened.read(4 * _MAX_BYTES)
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from error
    # A key sealed with a guessed letter would not open to the passphrase as it is typed.
    return decode(content, str(file), guess=False)[0].strip("\n\x1a")


def _encoded(text: str) -> bytes:
    # Systems compose an accented letter differently, and a key must open on all of them.
    encoded = unicodedata.normalize("NFC", text).encode(errors="surrogateescape")
    if not text.strip() or len(encoded) > _MAX_BYTES or any(end in text for end in "\r\n\0"):
        raise InputError(f"A passphrase is one line of text, of 1 to {_MAX_BYTES:,} bytes.")
    return encoded
