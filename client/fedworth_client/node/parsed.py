"""A node's rows outlast a job, since a large file is slow to parse."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from fedworth.tables import Rows


@dataclass
class ParsedRows:
    """Holds the latest, until the file's content or the way to read it changes."""

    _latest: tuple[object, Rows] | None = None

    def of(self, data: Path, how: object, read: Callable[[], Rows]) -> Rows:
        content, latest = _content(data), self._latest
        if latest and latest[0] == (data, how, content):
            return latest[1]
        latest = self._latest = None  # so that the old rows and the new are not both held
        rows = read()
        if content and content == _content(data):  # else it was written to while it was read
            self._latest = (data, how, content), rows
        return rows


def _content(data: Path) -> list[tuple[Path, bytes]]:
    """Hashes, since a copy may keep a file's size and time. Empty where only reading it can say
    what is wrong, and for a pipe, which can be read only once."""
    found = []
    try:
        for path in filter(
            Path.is_file, [data, *sorted(data.glob("*")), *sorted(data.glob("*/*"))]
        ):
            with path.open("rb") as file:
                found.append((path, hashlib.file_digest(file, "sha256").digest()))
    except OSError:
        return []
    return found
