"""From a text file's bytes to its characters."""

import codecs
import re
from itertools import islice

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
_REMEDY = "Save the table as CSV in UTF-8."


def decode(content: bytes, name: str) -> tuple[str, list[str]]:
    """The text, and a note if its character set had to be guessed."""
    evident = _evident_charset(content)
    try:
        text, notes = content.decode(evident or "utf-8"), []
    except UnicodeDecodeError as error:
        guess = None if evident else _code_page(content, error.start)
        if guess is None:
            row = content.count(b"\n", 0, error.start) + 1
            raise InputError(
                f"{name}, row {row}: these bytes are not text, or not in the encoding of "
                f"the rest of the file. {_REMEDY}"
            ) from None
        text = content.decode(guess)
        notes = [f"{name} is not UTF-8, and was read as {guess}. If letters look wrong: {_REMEDY}"]
    start = text[:_SAMPLE]
    if len(re.findall(r"[\x01-\x08\x0e-\x19]", start)) > len(start) / 50:
        raise InputError(f"{name} is not a text file. {_REMEDY}")
    return text, notes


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
