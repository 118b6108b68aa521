"""Reading a person's text file, and writing a file that outlasts a power cut."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypedDict

from fedworth.errors import InputError

_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
# Not cp1250, cp1257 or cp1258. A table has too few words to tell them from cp1252, and with them
# "España" is read as "Espańa".
_CODE_PAGES = [
    *("cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256"),
    *("cp932", "cp949", "cp950", "gb18030"),
]


class FileOptions(TypedDict, total=False):
    """What a user can say of how data files are written. Whatever reads one takes all of these."""

    header: bool | None
    """False names the columns "1", "2", … True takes a header that looks like data, too."""
    encoding: str | None
    """Of a text file, such as "cp1250"."""
    sheet: str | None
    """The name of a workbook's sheet."""


def decode(
    content: bytes, name: str, encoding: str | None = None, *, guess: bool = True
) -> tuple[str, list[str]]:
    """The text with "\\n" for line ends, and a note if its encoding had to be guessed.

    Args:
        content: A text file's bytes.
        name: What messages call the file.
        encoding: Any that Python knows, such as "cp1250". By default it is detected.
        guess: Whether a Windows code page may be detected, or only Unicode, which is certain.

    Raises:
        InputError: The encoding is unknown, or the bytes are not text in it.
    """
    content, _, notes = to_utf8(content, name, encoding, guess=guess)
    return content.decode(), notes


def to_utf8(
    content: bytes, name: str, encoding: str | None = None, *, guess: bool = True
) -> tuple[bytes, str, list[str]]:
    """Like `decode`, with the text as UTF-8 and the encoding that it had. ASCII is not copied."""
    found = encoding or _detect(content, guess)
    if found is None:
        raise InputError(f"{name} is not a text file in a known encoding. Save it as UTF-8.")
    try:
        if not (found in ("ascii", "utf-8") and content.isascii()):
            content = content.decode(found).lstrip("\ufeff").encode(errors="replace")
    except UnicodeDecodeError as error:
        row = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{name}, row {row}: these bytes are not text in {found}. Save the file as UTF-8."
        ) from None
    except (LookupError, ValueError):
        raise InputError(f"{found!r} is not an encoding. Name one like utf-8 or cp1250.") from None
    note = (
        f"{name} is not UTF-8, and was read as {found}. If letters look wrong, save it as UTF-8. "
        "On the command line or in Python, you can name its encoding instead (--encoding cp1250, "
        'encoding="cp1250").'
    )
    # "\r\r\n" is what a writer leaves on Windows when it translates line ends twice.
    if b"\r" in content:
        content = content.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    notes = [] if encoding or found in _UNICODE else [note]
    return content.rstrip(b"\x1a"), encoding or found.replace("ascii", "utf-8"), notes


def _detect(content: bytes, guess: bool) -> str | None:
    import chardet

    return chardet.detect(
        content.rstrip(b"\x1a"),  # DOS's end of a file
        max_bytes=2**20 if content.isascii() else len(content) + 1,
        include_encodings=_UNICODE + _CODE_PAGES * guess,
        no_match_encoding=None,
        compat_names=False,
    )["encoding"]


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error


def write_file(path: Path, content: bytes, *, public: bool = False) -> None:
    """The file appears whole or not at all. Unless it is `public`, only its owner can read it."""
    # A temporary file has mode 0600 from its first moment.
    descriptor, name = tempfile.mkstemp(dir=path.parent, suffix=".draft")
    draft = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        if public:
            draft.chmod(0o644)
        move_file(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def move_file(source: Path, target: Path) -> None:
    source.replace(target)
    sync_folder(target.parent)


def sync_folder(path: Path) -> None:
    """A name is kept by its folder, so a power cut could undo a move until that is synced."""
    if os.name == "posix":
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
