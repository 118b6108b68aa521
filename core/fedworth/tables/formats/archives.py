"""Opening a zip file, which an .npz also is, without trusting what it says of itself."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from fedworth.errors import InputError
from fedworth.tables.limits import too_large

_FAULTS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    ValueError,
    NotImplementedError,
    OverflowError,
)


def check_size(archive: zipfile.ZipFile, name: str, most_bytes: int, *remedy: str) -> None:
    """Before any member is read. Reading stops at one's stated size, so the sum is a true bound."""
    if sum(member.file_size for member in archive.infolist()) > most_bytes:
        raise too_large(f"{name}, unpacked,", most_bytes, *remedy)


@contextmanager
def opened(content: bytes, name: str) -> Iterator[zipfile.ZipFile]:
    """Faults met while reading a member also become an `InputError`."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = archive.infolist()
            if any(member.flag_bits & 1 for member in members):
                raise InputError(f"{name} is encrypted. Save it without a password.")
            # Only deflate is unpacked in bounded steps.
            if {m.compress_type for m in members} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
                raise InputError(f"{name} has an unusual compression. Save it with deflate.")
            yield archive
    except InputError:
        raise
    except _FAULTS:
        raise InputError(f"{name} is damaged or incomplete. Copy it again.") from None
