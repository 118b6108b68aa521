"""The files of a home, which appear whole or not at all and outlast a power cut."""

import os
import tempfile
from pathlib import Path

from fedworth.errors import InputError


def write_file(path: Path, content: bytes, *, public: bool = False) -> None:
    # A temporary file has mode 0600 from its first moment.
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
        draft.write(content)
        draft.flush()
        os.fsync(draft.fileno())
    if public:
        Path(draft.name).chmod(0o644)
    move_file(Path(draft.name), path)


def move_file(source: Path, target: Path) -> None:
    source.replace(target)
    # A name is kept by its folder. The log must never name a key whose file a power cut undoes.
    if os.name == "posix":
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def lost(path: Path) -> InputError:
    return InputError(f"{path} is missing, damaged or another home's. Restore it from a backup.")
