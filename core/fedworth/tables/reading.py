"""The one way in for files: fetch the bytes, unpack them, and pass them to the right loader."""

import gzip
import io
import re
import zlib
from dataclasses import dataclass, replace
from pathlib import Path

from fedworth.errors import InputError
from fedworth.files import to_utf8
from fedworth.tables.dialect import Dialect
from fedworth.tables.fixing import held_to
from fedworth.tables.formats import archives
from fedworth.tables.formats.folders import load_folder, load_picture, load_zipped_folder
from fedworth.tables.formats.npz import load_npz
from fedworth.tables.images import Images, Size
from fedworth.tables.limits import MAX_BYTES, MAX_LOCAL_BYTES, MAX_UNPACKED, too_large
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
_AS_PARQUET = "Save the table as Parquet."
# A label and pairs like 3:0.5, of which not all could be a time of day.
_LIBSVM_ROWS = (
    rb"(?=[^\r\n]*[ \t](?![012]?\d:[0-5]\d\s)\w+:)[-+\d.,eE]++"
    rb"(?:[ \t]++(?:\d++|qid):[-+\d.eE]++)++[ \t]*+[#\r\n]"
)
_REFUSED = (
    _Format("an old (.xls) or password-protected Excel workbook", rb"\xd0\xcf\x11\xe0", _AS_XLSX),
    _Format("an OpenDocument file", rb"PK\x03\x04.{26}mimetype", _AS_XLSX),
    _Format("a single NumPy array", rb"\x93NUMPY", "Save the data and its labels with np.savez."),
    _Format(
        "an archive",
        rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|\x1f\x8b|7z\xbc\xaf|Rar!\x1a|.{257}ustar",
        "Unpack it, and give the table itself.",
    ),
    _Format("an Arrow or Feather file", rb"ARROW1\0|FEA1\0", _AS_PARQUET),
    _Format("an SPSS file", rb"\$FL[23]@"),
    _Format("a Stata file", rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01\0"),
    _Format("a SAS file", rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}"),
    _Format("an R data file", rb"RD[AX][23]\n|X\n\0\0\0"),
    _Format("an HDF5 or MATLAB file", rb"\x89HDF|MATLAB \d\.\d MAT"),
    _Format("a database", rb"SQLite format 3\0|\0\x01\0\0Standard (?:Jet|ACE)"),
    _Format("a Python pickle", rb"\x80[\x02-\x05]"),
    _Format("an Avro or ORC file", rb"Obj\x01|ORC[\x08-\x12][^\t\r\n -~]", _AS_PARQUET),
    _Format(
        "an ARFF file",
        _TEXT_START + rb"(?:%[^\r\n]*+\s*+)*+(?i:@relation)\s",
        "Save the table as CSV, with Weka or scipy.io.arff.",
    ),
    _Format(
        "a libsvm (svmlight) file",
        _TEXT_START + rb"(?:#[^\r\n]*+\s*+)*+" + _LIBSVM_ROWS,
        "Load it with sklearn.datasets.load_svmlight_file, and save the table as CSV.",
    ),
    _Format("a Matrix Market file", rb"%%MatrixMarket"),
    _Format("a PDF document", rb"%PDF-"),
    _Format("a web page or XML", _TEXT_START + rb"(?i:<\?xml|<!doctype|<html|<table)"),
)


def read_table(
    source: Path | str | bytes,
    *,
    name: str | None = None,
    header: bool | None = None,
    image_size: Size | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Table:
    """Read a table or images, in any format that docs/files.md lists.

    Args:
        source: The path of a file or a folder, or a file's content. Content may be a
            stranger's upload, and has a lower limit on its size.
        name: What messages call it. By default, its path.
        header: Of delimited text or a sheet. False names the columns "1", "2", … By default a
            header that looks like data is an error, and True takes it all the same.
        image_size: The height and width that picture files are scaled and cropped to. Arrays
            never are.
        encoding: Of a text file, such as "cp1250". By default it is detected.
        sheet: The name of a workbook's sheet. By default, the one with the most values.

    Raises:
        InputError: The file cannot be read, is over a limit, or is ambiguous.
    """
    dialect = Dialect(header=header, encoding=encoding, sheet=sheet)
    return read_as(source, dialect, name=name, image_size=image_size)


def read_as(
    source: Path | str | bytes,
    dialect: Dialect,
    *,
    name: str | None = None,
    image_size: Size | None = None,
) -> Table:
    """Like `read_table`. The table's own `dialect` is this one, with what was inferred."""
    if isinstance(source, bytes):
        table = _load(source, name or "the file", MAX_BYTES, dialect, image_size)
    elif Path(source).is_dir():
        table = load_folder(Path(source), name or str(source), image_size)
    else:
        name, most = name or str(source), MAX_LOCAL_BYTES
        table = _load(fetch(Path(source), name, most), name, most, dialect, image_size)
    if table.dialect == Dialect():  # its format left nothing to infer
        table = replace(table, dialect=dialect)
    if isinstance(table, Images):
        table = replace(table, dialect=replace(dialect, pixels=str(table.pixels.dtype)))
    return held_to(table, dialect) if dialect.fixed else table


def _load(
    content: bytes, name: str, most_bytes: int, dialect: Dialect, image_size: Size | None
) -> Table:
    """The loaders are imported here, since their libraries take a while to load."""
    content = _unpacked(content, name, most_bytes)
    if content.startswith(_ZIP):
        return _load_zip(content, name, most_bytes, dialect, image_size)
    if re.match(_PARQUET, content):
        from fedworth.tables.formats.parquet import load_parquet

        return load_parquet(content, name, most_bytes)
    if re.match(_PICTURE, content, re.DOTALL):
        return load_picture(content, name, image_size)
    from fedworth.tables.formats.delimited import load_delimited
    from fedworth.tables.formats.records import load_json, looks_like_json

    content, encoding, notes = to_utf8(content, name, dialect.encoding)
    dialect = replace(dialect, encoding=encoding)
    if looks_like_json(content[:_OPENING].decode(errors="ignore")):
        return replace(load_json(content.decode(), name, notes), dialect=dialect)
    return load_delimited(content, name, dialect, notes)


def _load_zip(
    content: bytes, name: str, most_bytes: int, dialect: Dialect, image_size: Size | None
) -> Table:
    with archives.opened(content, name) as archive:
        members = archive.namelist()
        if "xl/workbook.xml" in members:
            from fedworth.tables.formats.workbook import load_workbook

            return load_workbook(archive, name, dialect)
        if "[Content_Types].xml" in members or "Index/Document.iwa" in members:
            raise InputError(
                f"{name} is an .xlsb, Numbers or other office file, which fedworth does not "
                f"read. {_AS_XLSX}"
            )
        archives.check_size(archive, name, MAX_UNPACKED)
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
    opening = content[:_OPENING]
    for found in _REFUSED:
        if re.match(found.signature, opening, re.DOTALL):
            raise InputError(
                f"{name} is {found.description}, which fedworth does not read. {found.remedy}"
            )
    return content
