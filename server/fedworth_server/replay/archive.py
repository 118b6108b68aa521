"""The zip file that an auditor gets: a transcript, the pool's schema and the buyer's files."""

import io
import zipfile
from pathlib import Path

from sqlalchemy.orm import Session

from fedworth.errors import InputError, VerificationError
from fedworth.proofs import canonical_json
from fedworth_marketplace.db.records import Pool, ValuationFile, ValuationRecord
from fedworth_marketplace.errors import ConflictError
from fedworth_marketplace.valuations.orders import FileKind, sha256

SCHEMA = "schema"
_KINDS = FileKind.TRANSCRIPT, FileKind.VALIDATION, FileKind.BASE, FileKind.START


def write_archive(session: Session, valuation: ValuationRecord) -> bytes:
    files = [each for kind in _KINDS if (each := session.get(ValuationFile, (valuation.id, kind)))]
    if not files or files[0].kind != FileKind.TRANSCRIPT:
        raise ConflictError(
            f"{valuation.id} has no transcript. Its scores were not challenged, or not yet, or the "
            "transcript was deleted with the buyer's validation set."
        )
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(SCHEMA, canonical_json(session.get_one(Pool, valuation.pool_id).schema))
        for each in files:
            archive.writestr(each.kind, each.content)
    return content.getvalue()


def read_archive(path: Path) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(path) as archive:
            # So that no member can be larger than the file.
            if any(each.compress_type != zipfile.ZIP_STORED for each in archive.infolist()):
                raise zipfile.BadZipFile
            return {name: archive.read(name) for name in archive.namelist()}
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except zipfile.BadZipFile:
        raise InputError(f"{path} is not what `fedworth audit transcript` wrote.") from None


def logged_file(files: dict[str, bytes], name: str, logged: str | None) -> bytes | None:
    """None if the log names no such file."""
    if logged and sha256(files.get(name, b"")) != logged:
        raise VerificationError(f"The {name} file is missing, or does not have the logged hash.")
    return files[name] if logged else None
