"""The one way in for files: fetch the bytes, unpack them, and pass them to the right loader."""

import gzip
import io
import re
import zlib
from dataclasses import dataclass
from pathlib import Path

from fedworth.errors import InputError
from fedworth.files import to_utf8
from fedworth.tables.formats import archives
from fedworth.tables.formats.folders import load_folder, load_picture, load_zipped_folder
from fedworth.tables.formats.npz import load_npz
from fedworth.tables.images import Size
from fedworth.tables.limits import MAX_BYTES, MAX_LOCAL_BYTES, too_large
from fedworth.tables.table import Table

_OPENING = 2**20  # bytes, by which a format is known
_ZIP = b"PK\x03\x04"
_PARQUET = rb"PAR[1E][^\t\r\n -~]"  # a CSV file may start with a column "PAR1"
_PICTURE = (
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF.{4}WEBP|II\*\0|MM\0\*|BM.{4}\0{4}|P[4-6]\s+\d+\s+\d+\n"
)


@dataclass(frozen=True)
class _Format:
    """Known by its first bytes, since an upload has no name and an extension can be wrong."""

    description: str
    signature: bytes
    remedy: str = "Save the table as CSV."


_TEXT_START = rb"(?:\xef\xbb\xbf)?\s*"
_AS_XLSX = "Save it as an Excel Workbook (.xlsx) with no password, or as CSV."
_REFUSED = (
    _Format("an old (.xls) or password-protected Excel workbook", rb"\xd0\xcf\x11\xe0", _AS_XLSX),
    _Format("an OpenDocument file", rb"PK\x03\x04.{26}mimetype", _AS_XLSX),
    _Format("a single NumPy array", rb"\x93NUMPY", "Save the data and its labels with np.savez."),
    _Format(
        "an archive",
        rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|\x1f\x8b|7z\xbc\xaf|Rar!\x1a|.{257}ustar",
        "Unpack it, and give the table itself.",
    ),
    _Format("an Arrow or Feather file", rb"ARROW1\0|FEA1\0", "Save the table as Parquet."),
    _Format("an SPSS file", rb"\$FL[23]@"),
    _Format("a Stata file", rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01\0"),
    _Format("a SAS file", rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}"),
    _Format("an R data file", rb"RD[AX][23]\n|X\n\0\0\0"),
    _Format("an HDF5 or MATLAB file", rb"\x89HDF|MATLAB \d\.\d MAT"),
    _Format("a database", rb"SQLite format 3\0|\0\x01\0\0Standard (?:Jet|ACE)"),
    _Format("a Python pickle", rb"\x80[\x02-\x05]"),
    _Format("a PDF document", rb"%PDF-"),
    _Format("a web page or XML", _TEXT_START + rb"(?i:<\?xml|<!doctype|<html|<table)"),
)


def read_table(
    source: Path | str | bytes,
    *,
    name: str | None = None,
    header: bool = True,
    image_size: Size | None = None,
    encoding: str | None = None,
) -> Table:
    """Read a table or images, in any format that docs/files.md lists.

    Args:
        source: The path of a file or a folder, or a file's content. Content may be a
            stranger's upload, and has a lower limit on its size.
        name: What messages call it. By default, its path.
        header: Without one the columns are named "1", "2", …, in formats that have no names of
            their own.
        image_size: The height and width that picture files are scaled and cropped to. Arrays
            never are.
        encoding: Of a text file, such as "cp1250". By default it is detected.

    Raises:
        InputError: The file cannot be read, is over a limit, or is ambiguous.
    """
    if isinstance(source, bytes):
        return load(source, name or "the file", MAX_BYTES, header, image_size, encoding)
    name = name or str(source)
    if Path(source).is_dir():
        return load_folder(Path(source), name, image_size)
    most = MAX_LOCAL_BYTES
    return load(fetch(Path(source), name, most), name, most, header, image_size, encoding)


def load(
    content: bytes,
    name: str,
    most_bytes: int,
    header: bool = True,
    image_size: Size | None = None,
    encoding: str | None = None,
) -> Table:
    """The loaders are imported here, since their libraries take a while to load."""
    content = _unpacked(content, name, most_bytes)
    if content.startswith(_ZIP):
        return _load_zip(content, name, most_bytes, header, image_size)
    if re.match(_PARQUET, content):
        from fedworth.tables.formats.parquet import load_parquet

        return load_parquet(content, name, most_bytes)
    if re.match(_PICTURE, content, re.DOTALL):
        return load_picture(content, name, image_size)
    from fedworth.tables.formats.delimited import load_delimited
    from fedworth.tables.formats.records import load_json, looks_like_json

    content, notes = to_utf8(content, name, encoding)
    if looks_like_json(content[:_OPENING].decode(errors="ignore")):
        return load_json(content.decode(), name, notes)
    return load_delimited(content, name, header, notes)


def transcode(path: Path, encoding: str) -> bytes | None:
    """A text file's content in UTF-8. None for a folder, or a format that has no encoding."""
    if path.is_dir():
        return None
    content = _unpacked(fetch(path, str(path)), str(path), MAX_BYTES)
    if re.match(b"|".join([_ZIP, _PARQUET, _PICTURE]), content, re.DOTALL):
        return None
    return to_utf8(content, str(path), encoding)[0]


def _load_zip(
    content: bytes, name: str, most_bytes: int, header: bool, image_size: Size | None
) -> Table:
    with archives.opened(content, name) as archive:
        members = archive.namelist()
        if "xl/workbook.xml" in members:
            from fedworth.tables.formats.workbook import load_workbook

            return load_workbook(archive, name, header)
        if "[Content_Types].xml" in members or "Index/Document.iwa" in members:
            raise InputError(
                f"{name} is an .xlsb, Numbers or other office file, which fedworth does not "
                f"read. {_AS_XLSX}"
            )
        if any(member.endswith(".npy") and "/" not in member for member in members):
            return load_npz(archive, name, most_bytes)
        return load_zipped_folder(archive, name, image_size)


def fetch(path: Path, name: str, most_bytes: int = MAX_BYTES) -> bytes:
    """At most one byte over the limit."""
    try:
        with path.open("rb") as file:
            return file.read(most_bytes + 1)
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}. Check the path.") from None


def _unpacked(content: bytes, name: str, most_bytes: int) -> bytes:
    """Without gzip, within the limit, and in no format that is refused."""
    if len(content) > most_bytes:
        raise too_large(name, most_bytes)
    if content.startswith(b"\x1f\x8b"):
        try:
            with gzip.GzipFile(fileobj=io.BytesIO(content)) as file:
                content = file.read(most_bytes + 1)
        except (OSError, EOFError, zlib.error):
            raise InputError(
                f"{name} is a damaged or incomplete gzip file. Copy it again."
            ) from None
        if len(content) > most_bytes:
            raise too_large(f"{name}, unpacked,", most_bytes)
    for found in _REFUSED:
        if re.match(found.signature, content[:4096], re.DOTALL):
            raise InputError(
                f"{name} is {found.description}, which fedworth does not read. {found.remedy}"
            )
    return content
