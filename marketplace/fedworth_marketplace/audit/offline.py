"""Audit an exported folder."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

from fedworth import proofs
from fedworth.errors import InputError, VerificationError
from fedworth_marketplace.audit.checking import Audit, Claim, Report
from fedworth_marketplace.audit.layout import CHECKPOINT, ENTRIES, EVIDENCE
from fedworth_marketplace.ledger.entries import Event, Measured
from fedworth_marketplace.ledger.replay import WrongEntryError

_MAX_CHECKPOINT_BYTES = 1 << 20


def verify(
    folder: Path,
    key: str,
    since: Path | None = None,
    *,
    on_entry: Callable[[bytes, Event, bytes], object] | None = None,
) -> Report:
    """Audit an export, one entry at a time. `since` is a checkpoint that was kept earlier.
    `on_entry` is given each entry that holds, its event, and the latest evidence.

    Raises as `Audit` does, and InputError if the key or the folder is none.
    """
    verifier = proofs.VerifierKey.parse(key)
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give one that `fedworth audit export` wrote.")
    latest, earlier = read_claim(folder / CHECKPOINT), read_claim(since) if since else None
    audit = Audit(verifier, latest, earlier, partial(_read_evidence, folder))
    with _opened(folder / ENTRIES) as file:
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
    with _opened(path) as file:
        note = file.read(_MAX_CHECKPOINT_BYTES).decode(errors="replace")
    return Claim(f"The checkpoint {path}", note)


def _read_evidence(folder: Path, measured: Measured) -> bytes:
    sha256 = measured.sha256
    with _opened(folder / EVIDENCE / sha256) as file:
        content = file.read()
    if hashlib.sha256(content).hexdigest() != sha256:
        raise VerificationError(f"The file {EVIDENCE}/{sha256} does not have the logged hash.")
    return content


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise VerificationError(f"Cannot read {path}: {error.strerror}.") from error
