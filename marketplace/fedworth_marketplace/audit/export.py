"""Write all that an auditor needs, and no name, validation set or model."""

import tempfile
import zipfile
from pathlib import Path
from typing import IO

from sqlalchemy import Engine, select

from fedworth.errors import InputError
from fedworth_marketplace.audit.layout import CHECKPOINT, ENTRIES, EVIDENCE
from fedworth_marketplace.db.database import transaction
from fedworth_marketplace.db.records import LogEntry, ValuationFile
from fedworth_marketplace.ledger import log
from fedworth_marketplace.valuations.orders import FileKind, sha256


def export(engine: Engine, folder: Path) -> int:
    """Export up to the latest checkpoint, also while a server runs. Returns the entry count."""
    try:
        # An older export holds the checkpoint against which a rollback is caught.
        if folder.exists() and any(folder.iterdir()):
            raise InputError(f"{folder} is not empty. Export to a new folder.")
        (folder / EVIDENCE).mkdir(parents=True)
        return _write(engine, folder)
    except OSError as error:
        raise InputError(f"Cannot export to {folder}: {error.strerror}.") from error


def export_zip(engine: Engine, file: IO[bytes]) -> None:
    """The same files, in an archive that is not compressed."""
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(file, "w") as archive:
        (Path(scratch) / EVIDENCE).mkdir()
        _write(engine, Path(scratch))
        for path in sorted(filter(Path.is_file, Path(scratch).rglob("*"))):
            archive.write(path, path.relative_to(scratch))


def _write(engine: Engine, folder: Path) -> int:
    with transaction(engine) as session:
        checkpoint = log.latest_checkpoint(session)
        entries = select(log.as_bytes(LogEntry.content)).where(LogEntry.position < checkpoint.size)
        entries = entries.order_by(LogEntry.position).execution_options(yield_per=1000)
        with (folder / ENTRIES).open("wb") as lines:
            lines.writelines(entry + b"\n" for entry in session.scalars(entries))
        evidence = select(log.as_bytes(ValuationFile.content)).where(
            ValuationFile.kind == FileKind.EVIDENCE
        )
        for content in session.scalars(evidence.execution_options(yield_per=1)):
            (folder / EVIDENCE / sha256(content)).write_bytes(content)
    # Last, so that an export that was cut short doesn't look whole.
    (folder / CHECKPOINT).write_bytes(checkpoint.note.encode())
    return checkpoint.size
