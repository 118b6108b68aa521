"""Reading a person's text file, and writing a file that outlasts a power cut."""

import os
import tempfile
from pathlib import Path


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
