"""The last checkpoint that a participant saw, and the alarm when a later one contradicts it."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from filelock import FileLock

from fedworth.api import log
from fedworth.errors import InputError, VerificationError
from fedworth.files import write_file
from fedworth.proofs import Checkpoint, KeyChain, VerifierKey, verify_consistency
from fedworth.proofs.notes import from_base64

FORMAT = "fedworth-memory/1"
_KEYS, _CHECKPOINT = "keys.json", "checkpoint"
_ALARM, _SHOWN = "alarm.json", "alarm.checkpoint"


class ForkError(VerificationError):
    """The marketplace showed a log that does not extend the one that it showed before.

    Both checkpoints are kept in the folder `evidence`.
    """

    def __init__(self, why: str, evidence: Path) -> None:
        super().__init__(
            f"The marketplace's log was forked or rolled back. {why} Both checkpoints are kept in "
            f"{evidence}: show them to the operator and an auditor. To trust the log again as it "
            "is now, move that folder away."
        )
        self.evidence = evidence


@dataclass(frozen=True)
class Head(log.Head):
    def open(self) -> tuple[KeyChain, Checkpoint]:
        """The log's keys and its checkpoint, once their signatures are verified."""
        try:
            keys = KeyChain(VerifierKey.parse(self.key)).extended(self.handovers)
            return keys, keys.open(self.checkpoint)
        except (InputError, VerificationError) as error:
            raise VerificationError(
                f"The marketplace's checkpoint does not hold. {error}"
            ) from error


@dataclass(frozen=True)
class Memory:
    """One log's folder. Any number of threads and processes may share it."""

    folder: Path

    def follow(
        self, fetch: Callable[[], Head], prove: Callable[[int, int], list[str]]
    ) -> tuple[KeyChain, Checkpoint]:
        """Move on to the server's checkpoint if it extends the kept one, or raise ForkError."""
        # Fetching under the lock, or a neighbour's newer checkpoint would look like a rollback.
        with self._locked():
            self.check_alarm()
            kept, shown = self.kept(), fetch()
            keys, checkpoint = shown.open()
            if kept == shown:
                return keys, checkpoint
            if kept and (why := _contradiction(kept, shown, prove)):
                write_file(self.folder / _SHOWN, shown.checkpoint.encode())
                self._write(_ALARM, why=why, kept=asdict(kept), shown=asdict(shown))
                raise ForkError(why, self.folder)
            # The keys come first, since a longer chain still opens the older checkpoint.
            if kept is None or kept.handovers != shown.handovers:
                self._write(_KEYS, key=shown.key, handovers=shown.handovers)
            write_file(self.folder / _CHECKPOINT, shown.checkpoint.encode())
            return keys, checkpoint

    def check_alarm(self) -> None:
        """An alarm stands, whatever the server shows later, until a person has seen to it."""
        if (self.folder / _ALARM).exists():
            with self._reading():
                why = json.loads((self.folder / _ALARM).read_bytes())["why"]
            raise ForkError(why, self.folder)

    def kept(self) -> Head | None:
        if not (self.folder / _CHECKPOINT).exists():
            return None
        with self._reading():
            keys = json.loads((self.folder / _KEYS).read_bytes())
            if keys["format"] != FORMAT:
                raise ValueError(f"it has the format {keys['format']!r}")
            note = (self.folder / _CHECKPOINT).read_bytes().decode()
            kept = Head(note, keys["key"], keys["handovers"])
            kept.open()
        return kept

    def _write(self, name: str, **content: object) -> None:
        write_file(self.folder / name, json.dumps({"format": FORMAT, **content}, indent=2).encode())

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(self.folder / "lock"):
                yield
        except OSError as error:
            raise InputError(
                f"Cannot keep the log's checkpoint in {self.folder}: {error.strerror}."
            ) from error

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, LookupError, TypeError, AttributeError, VerificationError):
            raise InputError(
                f"What {self.folder} remembers of the log is damaged. Restore the folder, or move "
                "it away to start from the marketplace's present checkpoint."
            ) from None


def _contradiction(kept: Head, shown: Head, prove: Callable[[int, int], list[str]]) -> str | None:
    old, new = kept.open()[1], shown.open()[1]
    if shown.key != kept.key:
        return f"It has another first key than {kept.key}."
    if new.size < old.size:
        return f"It has {new.size} entries, but had {old.size}."
    if shown.handovers[: len(kept.handovers)] != kept.handovers:
        return "It is signed by a key that was retired, or by another successor of that key."
    if len(shown.handovers) > len(kept.handovers):
        first_new = shown.open()[0].handovers[len(kept.handovers)]
        if first_new.index < old.size:
            return f"It now claims a new key at entry {first_new.index}, which had none."
    proof = prove(old.size, new.size) if new.size > old.size else []
    try:
        verify_consistency(old.size, old.root, new.size, new.root, list(map(from_base64, proof)))
    except VerificationError:
        return f"Its first {old.size} entries are not shown to be those that it had."
    return None
