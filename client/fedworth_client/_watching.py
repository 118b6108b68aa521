"""A connection that follows the marketplace's log."""

import hashlib
import logging
import math
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from datetime import date
from pathlib import Path
from typing import Any, Self

from fedworth.api import log as answers
from fedworth.api.accounts import Marketplace
from fedworth.errors import FedworthError, InputError, VerificationError
from fedworth.files import write_file
from fedworth.machine import state_folder
from fedworth.proofs import Checkpoint, KeyChain, Receipt, VerifierKey, verify_receipt
from fedworth_client._connection import Connection, trusting
from fedworth_client._export import unpack
from fedworth_client._memory import ForkError, Head, Memory
from fedworth_client._requests import given, path_of, period_of

log = logging.getLogger(__name__)

_FRESH_SECONDS = 5.0
"""For this long after the log was checked, calls that only read do not check it again."""
_CHECKS = ("/log/checkpoint", "/log/checkpoints", "/log/consistency")


@dataclass(frozen=True)
class Audit:
    """An audit that passed: the log's `entries`, and how many valuations are in each state."""

    entries: int
    settled: int
    refunded: int
    open: int


class Watcher:
    """Keeps the last checkpoint that it saw, and raises ForkError unless the log extends it.

    The first call pins the log that the server shows, unless `verifier_key` names it.
    """

    def __init__(
        self,
        address: str,
        key: str,
        *,
        ca: str | os.PathLike[str] | None = None,
        verifier_key: str | None = None,
    ) -> None:
        verify = trusting(ca) if ca else True
        self._expected = None if verifier_key is None else str(VerifierKey.parse(verifier_key))
        self._server = Connection(address, key.strip(), verify, around=self._watched)
        self._key_id = _file_name(key.strip())
        self._checked_at = -math.inf

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connection, as leaving a `with` block does."""
        self._server.close()

    def marketplace(self) -> Marketplace:
        """The currency, the authority's certificate and the server's limits."""
        return self._server.ask(Marketplace, "GET", "/marketplace")

    def checkpoint(self) -> Checkpoint:
        """The log's latest checkpoint, once it is proven to extend the last one seen."""
        return self._follow()[1]

    def receipts(self, after: int | None = None) -> list[Receipt]:
        """Contributor. A verified receipt for each of your payouts, oldest first.

        Args:
            after: Leave out the log's entries up to this index.

        Raises:
            VerificationError: A receipt does not hold.
        """
        keys, checkpoint = self._follow()
        receipts = []
        for issued in self._server.every(
            answers.IssuedReceipt, "/receipts", _cursor(after), size=checkpoint.size
        ):
            receipts.append(verify_receipt(issued.receipt, str(keys.first)))
            if receipts[-1].checkpoint != checkpoint:
                raise VerificationError("A receipt is from another log than the one being shown.")
        return receipts

    def entries(
        self,
        after: int | None = None,
        *,
        party: str | None = None,
        kind: str | None = None,
        valuation: str | None = None,
        start: date | str | None = None,
        end: date | str | None = None,
    ) -> Iterator[bytes]:
        """Operator. The log's entries as they were hashed, oldest first and unverified.

        Args:
            after: Leave out the entries up to this index.
            party: Only those that name it or move its money: a name, an id or `fees`.
            kind: Only those of this kind, such as `payout`.
            valuation: Only those of the valuation with this id.
            start: The first day, in UTC.
            end: The last day, which is included.
        """
        query = given(party=party, kind=kind, valuation=valuation) | period_of(start, end)
        pages = self._server.every(
            answers.LoggedEntry, "/log/entries", _cursor(after), **self._filters(query)
        )
        for logged in pages:
            yield logged.content.encode()

    def export(self, folder: str | os.PathLike[str]) -> None:
        """Operator. Fetch what `fedworth audit verify` reads.

        Args:
            folder: Where to put it: a new or an empty folder.

        Raises:
            InputError: The folder is not empty, or cannot be written.
            VerificationError: What the server sent is not an export.
        """
        target = Path(folder)
        try:
            # An older export holds the checkpoint against which a rollback is caught.
            if target.exists() and any(target.iterdir()):
                raise InputError(f"{target} is not empty. Export to a new folder.")
            target.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=target) as archive:
                self._server.download("/log/export", archive)
                unpack(archive, target)
        except OSError as error:
            raise InputError(f"Cannot export to {target}: {error.strerror}.") from error

    def transcript(self, valuation: str, path: str | os.PathLike[str]) -> None:
        """Auditor. Fetch what `fedworth audit replay` reads.

        Args:
            valuation: The id of one whose scores were challenged.
            path: A new file. It can reveal the buyer's and contributors' rows, so keep it safe.

        Raises:
            InputError: The file exists, or cannot be written.
        """
        target = Path(path)
        if target.exists():
            raise InputError(f"{target} already exists. Name a new file for the transcript.")
        content = self._server.send("GET", path_of("valuations", valuation) + "/transcript")
        try:
            write_file(target, content)
        except OSError as error:
            raise InputError(f"Cannot write {target}: {error.strerror}.") from error

    def audit(self) -> Audit:
        """Operator. Have the server audit its database.

        This takes the server's word. To rely on nobody, `export` the log and verify that.

        Raises:
            VerificationError: The audit failed.
        """
        self._follow()
        counts = asdict(self._server.ask(answers.Audit, "GET", "/log/audit"))
        if fault := counts.pop("fault"):
            raise VerificationError(f"The audit failed. {fault}")
        return Audit(**counts)

    def _filters(self, query: dict[str, Any]) -> dict[str, Any]:
        """A server of the first release would ignore them. It is known by a limit that it lacks."""
        if query and "max_read_mib" not in self.marketplace().limits:
            raise FedworthError(
                f"This server is too old to filter by {' or '.join(f'`{key}`' for key in query)}. "
                "Leave that out, or ask the operator to upgrade."
            )
        return query

    def _use_key(self, key: str) -> None:
        self._server.use_key(key)
        pins, before, self._key_id = state_folder() / "pins", self._key_id, _file_name(key)
        # The new key belongs to the same log. Raising here would lose the key.
        with suppress(OSError):
            write_file(pins / self._key_id, (pins / before).read_bytes())

    @contextmanager
    def _watched(self, method: str, path: str) -> Iterator[None]:
        # Keys are no part of the log, and a stolen one must be replaced during an alarm too.
        exempt = path in _CHECKS or path.startswith("/keys")
        changes = method != "GET" and not path.startswith("/quotes") and not exempt
        if not exempt and (changes or time.monotonic() - self._checked_at > _FRESH_SECONDS):
            self._follow()
        yield
        if changes:
            # The next checkpoint covers what was just done. Raising here would lose its answer,
            # and an alarm stops the next call anyway.
            try:
                self._follow()
            except FedworthError as error:
                log.warning("The request was carried out, but the log's check failed. %s", error)

    def _follow(self) -> tuple[KeyChain, Checkpoint]:
        self._checked_at = -math.inf
        memory = self._memory()
        try:
            followed = memory.follow(self._head, self._consistency)
        except ForkError:
            self._hand_in(memory)
            raise
        self._checked_at = time.monotonic()
        return followed

    def _hand_in(self, memory: Memory) -> None:
        """Show the server the kept checkpoint. If it was restored, it then stops signing."""
        with suppress(FedworthError):
            if kept := memory.kept():
                shown = {"checkpoint": kept.checkpoint, "handovers": kept.handovers}
                self._server.send("POST", "/log/checkpoints", json=shown)

    def _memory(self) -> Memory:
        """What this machine remembers of the log that the API key belongs to.

        It is found by key, since an address may serve another marketplace tomorrow.
        """
        state = state_folder()
        pin = state / "pins" / self._key_id
        try:
            if pin.exists():
                folder = state / "logs" / _file_name(pin.read_text("utf-8", "replace"))
                if folder.exists():
                    return Memory(folder)
            first_key = self._head().key
            for each in (state, pin.parent):
                each.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_file(pin, first_key.encode())
        except OSError as error:
            raise InputError(
                f"Cannot keep the log's checkpoint in {state}: {error.strerror}. "
                "Set FEDWORTH_STATE to a folder that you can write."
            ) from error
        return Memory(state / "logs" / _file_name(first_key))

    def _head(self) -> Head:
        head = self._server.ask(Head, "GET", "/log/checkpoint")
        if self._expected not in (None, head.key):
            raise VerificationError(
                f"The marketplace's verifier key is {head.key}, and not the one that was given."
            )
        return head

    def _consistency(self, old_size: int, size: int) -> list[str]:
        sizes = {"old_size": old_size, "size": size}
        return self._server.ask(answers.Consistency, "GET", "/log/consistency", params=sizes).hashes


def _file_name(key: str) -> str:
    return hashlib.sha256(b"fedworth state v1\n" + key.encode()).hexdigest()[:32]


def _cursor(after: int | None) -> str:
    return "" if after is None else str(after)
