"""A buyer's files, between the request that brings them and the order that reads them."""

import shutil
import tempfile
import threading
import weakref
from collections.abc import Mapping
from typing import IO

from starlette.datastructures import UploadFile

from fedworth.tables import MAX_BYTES
from fedworth_marketplace.errors import TooLargeError
from fedworth_server.config.limits import MIB

FIELDS = {"validation": "the validation set", "base": "the base", "start": "the file of weights"}
"""A form's fields for files, each with the name of a file that comes without one."""
_MAX_NAME_LENGTH = 255


class Upload:
    def __init__(self, name: str, file: IO[bytes]) -> None:
        # Two pages of one buyer may read a kept file at once.
        self.name, self._file, self._lock = name, file, threading.Lock()

    def read(self) -> bytes:
        with self._lock:
            self._file.seek(0)
            content = self._file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            limit = MAX_BYTES // MIB
            raise TooLargeError(f"{self.name} is over the limit of {limit} MiB. Send less.")
        return content

    def kept(self) -> "Upload":
        """A copy that outlasts the request, in an unnamed file that no crash can leave behind."""
        copy = Upload(self.name, file := tempfile.TemporaryFile())  # noqa: SIM115
        weakref.finalize(copy, file.close)
        self._file.seek(0)
        shutil.copyfileobj(self._file, file)
        return copy


def received(parts: Mapping[str, UploadFile | None]) -> dict[str, Upload]:
    """By their `FIELDS`."""
    return {field: _upload(part, FIELDS[field]) for field, part in parts.items() if part}


def _upload(part: UploadFile, default_name: str) -> Upload:
    # The end of the name is kept, because the extension may say how to read the file.
    printable = "".join(filter(str.isprintable, part.filename or ""))
    return Upload(printable[-_MAX_NAME_LENGTH:] or default_name, part.file)
