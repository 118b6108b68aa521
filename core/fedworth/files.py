"""Reading a person's text file, and writing a file that outlasts a power cut."""

import codecs
import os
import re
import tempfile
from itertools import islice
from pathlib import Path

from fedworth.errors import InputError

# UTF-32 first: its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_ONE_BYTE = [f"cp{page}" for page in range(1250, 1259)]
# Windows' Korean and Chinese pages accept nearly any bytes, so their common cores go first.
_LIKELY = [*_ONE_BYTE, "cp932", "cp950", "euc_kr", "gb2312"]
_PERMISSIVE = ["cp949", "gb18030"]
_SAMPLE = 65_536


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
    found = encoding or _detect(content, guess)
    if found is None:
        raise InputError(f"{name} is not a text file in a known encoding. Save it as UTF-8.")
    try:
        text = content.decode(found)
    except UnicodeDecodeError as error:
        row = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{name}, row {row}: these bytes are not text in {found}. Save the file as UTF-8."
        ) from None
    except (LookupError, ValueError):
        raise InputError(f"{found!r} is not an encoding. Name one like utf-8 or cp1250.") from None
    note = (
        f"{name} is not UTF-8, and was read as {found}. If letters look wrong, save it as UTF-8 "
        "or name its encoding, like --encoding cp1250."
    )
    # "\r\r\n" is what a writer leaves on Windows when it translates line ends twice.
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text.lstrip("\ufeff").rstrip("\x1a"), [] if encoding or "utf" in found else [note]


def _detect(content: bytes, guess: bool) -> str | None:
    if len(re.findall(rb"[\x01-\x08\x0e-\x19]", content[:_SAMPLE])) > len(content[:_SAMPLE]) / 50:
        return _evident_charset(content)
    if evident := _evident_charset(content):
        return evident
    try:
        content.decode()
    except UnicodeDecodeError as error:
        return (_code_page(content, error.start) or "utf-8") if guess else None
    return "utf-8"


def _evident_charset(content: bytes) -> str | None:
    for mark, charset in _MARKS:
        if content.startswith(mark):
            return charset
    # In UTF-16 every digit and delimiter has a zero byte, always on the same side.
    start = content[:_SAMPLE]
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if abs(even - odd) > len(start) / 10:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _code_page(content: bytes, first_fault: int) -> str | None:
    """The Windows code page that fits best; None for damaged UTF-8, or if none fits."""
    start = max(0, first_fault - _SAMPLE)
    sample = content[start : first_fault + _SAMPLE]
    as_utf8 = sample.decode(errors="replace")
    if len(re.findall(r"[^\x00-\x7f\ufffd]", as_utf8)) > 2 * as_utf8.count("\ufffd"):
        return None
    # Western text has a few accents among plain letters: too few for statistics to go by.
    if not re.search(rb"[\x80-\xff]{4}", sample) and _fits(content, "cp1252"):
        return "cp1252"

    from charset_normalizer import from_bytes

    cells = (cell for cell in re.split(rb"[,;\t\r\n]", sample)[:-1] if not cell.isascii())
    words = b" ".join(islice(cells, 500))
    guesses = (
        match.encoding
        for pages in (_LIKELY, _PERMISSIVE)
        for match in from_bytes(words, cp_isolation=pages)
    )
    return next((guess for guess in guesses if _fits(content, guess)), None)


def _fits(content: bytes, charset: str) -> bool:
    try:
        content.decode(charset)
    except UnicodeDecodeError:
        return False
    return True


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
    # A name is kept by its folder, so a power cut could undo the move until that is synced.
    if os.name == "posix":
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
