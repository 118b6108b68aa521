"""An export as the API sends it. An auditor does not trust the server that made the archive."""

import re
import shutil
import zipfile
from pathlib import Path
from typing import IO

from fedworth.errors import VerificationError

_CHECKPOINT = "checkpoint"
_NAME = re.compile(r"checkpoint|entries\.jsonl|evidence/[0-9a-f]{64}")


def unpack(file: IO[bytes], folder: Path) -> None:
    """Unpack an export. Refuses any other file name, and more bytes than the archive has."""
    received = file.seek(0, 2)
    try:
        with zipfile.ZipFile(file) as archive:
            # The checkpoint comes last, so that an export that was cut short doesn't look whole.
            members = sorted(archive.infolist(), key=lambda each: each.filename == _CHECKPOINT)
            if sum(each.file_size for each in members) > received or not all(
                _NAME.fullmatch(each.filename) for each in members
            ):
                raise zipfile.BadZipFile
            (folder / "evidence").mkdir(parents=True)
            for member in members:
                with (
                    archive.open(member) as source,
                    (folder / member.filename).open("wb") as target,
                ):
                    shutil.copyfileobj(source, target)
    except (zipfile.BadZipFile, RuntimeError, EOFError) as error:
        raise VerificationError("What the server sent is not an export of its log.") from error
