"""Audit an export: a folder, or the zip file that the console gives."""

import hashlib
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from fedworth import proofs
from fedworth.errors import InputError, VerificationError
from fedworth_marketplace.audit.checking import Audit, Claim, Report
from fedworth_marketplace.audit.layout import CHECKPOINT, ENTRIES, EVIDENCE
from fedworth_marketplace.errors import WrongEntryError
from fedworth_marketplace.ledger.entries import Event, Measured

_MAX_CHECKPOINT_BYTES = 1 << 20

_UNZIPPING = zipfile.BadZipFile, EOFError, RuntimeError, UnicodeError
_Place = Path | zipfile.Path


def verify(
    export: Path,
    key: str,
    since: Path | None = None,
    *,
    on_entry: Callable[[bytes, Event, bytes], object] | None = None,
) -> Report:
    """Audit an export, one entry at a time. `since` is an earlier checkpoint or export.
    `on_entry` is given each entry that holds, its event, and the latest evidence.

    Raises as `Audit` does, and InputError if the key or the export is none.
    """
    verifier = proofs.VerifierKey.parse(key)
    with _exported(export) as folder, _opened(folder / ENTRIES) as file:
        latest, earlier = _claim(folder / CHECKPOINT), read_claim(since) if since else None
        audit = Audit(verifier, latest, earlier, partial(_read_evidence, folder))
        # The limit keeps a file with no line ends from being read into memory.
        for line in iter(partial(file.readline, proofs.MAX_ENTRY_BYTES + 1), b""):
            if line.endswith(b"\r\n") or not line.endswith(b"\n"):
                raise WrongEntryError(
                    audit.tree.size,
                    "It is too long or cut short, or its line end was changed. "
                    "Copy an export byte for byte, not as text.",
                )
            entry, _ = audit.add(line[:-1])
            if on_entry:
                on_entry(line[:-1], entry.event, audit.evidence)
    return audit.finish()


def read_claim(path: Path) -> Claim:
    """From a checkpoint's file, or from the export that holds it."""
    if not (path.is_dir() or zipfile.is_zipfile(path)):
        return _claim(path)
    with _exported(path) as folder:
        return _claim(folder / CHECKPOINT)


@contextmanager
def _exported(path: Path) -> Iterator[_Place]:
    """A zip file is read in place, so nothing that it names is ever written."""
    if path.is_dir():
        yield path
        return
    neither = InputError(
        f"{path} is neither a folder nor a whole zip file of one. Give what `fedworth audit "
        "export` wrote, or the console's export as it came."
    )
    try:
        archive = zipfile.ZipFile(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except _UNZIPPING:
        raise neither from None
    with archive:
        # Evidence is a zip file too, and is what opens when the one around it is cut short.
        if CHECKPOINT not in archive.namelist():
            raise neither
        members, size = archive.infolist(), path.stat().st_size
        # So that no member is larger than the file, and none has a twin that others would unpack.
        if len({each.filename for each in members}) < len(members) or any(
            each.compress_type != zipfile.ZIP_STORED or each.compress_size > size
            for each in members
        ):
            raise InputError(
                f"{path} is not packed as the server packs it. Unpack it, and give the folder."
            )
        yield zipfile.Path(archive)


def _claim(path: _Place) -> Claim:
    with _opened(path) as file:
        note = file.read(_MAX_CHECKPOINT_BYTES).decode(errors="replace")
    return Claim(f"The checkpoint {path}", note)


def _read_evidence(folder: _Place, measured: Measured) -> bytes:
    sha256 = measured.sha256
    with _opened(folder / EVIDENCE / sha256) as file:
        content = file.read()
    if hashlib.sha256(content).hexdigest() != sha256:
        raise VerificationError(f"The file {EVIDENCE}/{sha256} does not have the logged hash.")
    return content


@contextmanager
def _opened(path: _Place) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        why = error.strerror or "It is not in the zip file"
        raise VerificationError(f"Cannot read {path}: {why}.") from error
    except _UNZIPPING as error:
        raise VerificationError(f"Cannot read {path}: it is damaged. {error}") from error
