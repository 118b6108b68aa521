"""A node's view of the log: the checkpoint that it last saw, and its contributor's receipts."""

import logging
import secrets
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from fedworth.api.log import Inclusion
from fedworth.errors import InputError, VerificationError
from fedworth.files import move_file, write_file, writing
from fedworth.proofs import Receipt, open_proof, verify_receipt
from fedworth.proofs.receipts import parts_of
from fedworth_client._memory import Memory
from fedworth_client._watching import Watcher
from fedworth_client.node.journal import Journal

log = logging.getLogger(__name__)

AUTHORITY = "ca.pem"
_LOG, _RECEIPTS, _LOST = "log", "receipts", "lost"


@dataclass(frozen=True)
class Witness:
    """Needs the node's API key, but not its private key."""

    folder: Path
    contributor: str
    address: str
    key: str = field(repr=False)

    @property
    def memory(self) -> Memory:
        return Memory(self.folder / _LOG)

    @property
    def receipt_folder(self) -> Path:
        return self.folder / _RECEIPTS

    def check_logged(self, entry: bytes, index: int) -> None:
        """Raise unless the log extends the one last seen, and holds the entry."""
        with _NodeWatcher(self) as watcher:
            watcher.check_logged(entry, index)

    def collect(self) -> list[Receipt]:
        """Follow the log, and keep and return the receipts that are new."""
        with _NodeWatcher(self) as watcher:
            last = max(self._files(), default=None)
            issued = watcher.receipts(after=last and last - 1)
            if last and not any(self._keeps(each) for each in issued[:1]):
                issued = watcher.receipts()
                self._set_aside(besides={each.entry for each in issued if self._keeps(each)})
        files = self._files()
        new = [each for each in issued if each.entry not in files]
        for receipt in new:
            self._check_owner(receipt)
            # A job that has paid is over, even if its coordinator never says so.
            with Journal(self.folder) as journal:
                journal.end(receipt.valuation)
            with writing(self.receipt_folder):
                self.receipt_folder.mkdir(exist_ok=True)
                write_file(self.receipt_folder / f"{receipt.entry}.json", receipt.text.encode())
        return new

    def receipts(self) -> list[Receipt]:
        """The kept ones, oldest first, each verified again. Needs no server."""
        files, kept = self._files(), self.memory.kept()
        if kept is None:
            if files:
                raise InputError("The node has lost the log's key. Let it reach the marketplace.")
            return []
        receipts = []
        for _, path in sorted(files.items()):
            try:
                receipts.append(verify_receipt(path.read_bytes(), kept.key))
                self._check_owner(receipts[-1])
            except OSError as error:
                raise InputError(f"Cannot read {path}: {error.strerror}.") from error
            except VerificationError as error:
                raise VerificationError(f"{path} does not hold. {error}") from error
            if path.stem != str(receipts[-1].entry):
                raise VerificationError(f"{path} is a copy of another receipt. Remove it.")
        return receipts

    def check_asks(self, receipts: Iterable[Receipt]) -> None:
        """Raise if one states a lower ask than this node signed. Another node's may be higher."""
        with Journal(self.folder) as journal:
            asks = {job.valuation: job.ask for job in journal.jobs()}
        for receipt in receipts:
            if receipt.ask < (ask := asks.get(receipt.valuation) or 0):
                raise VerificationError(
                    f"The receipt for {receipt.valuation} states an ask of {receipt.ask:,} minor "
                    f"units, but the node agreed on {ask:,}. Keep it, and show it to an auditor."
                )

    def _keeps(self, receipt: Receipt) -> bool:
        try:
            kept = (self.receipt_folder / f"{receipt.entry}.json").read_bytes()
            return parts_of(kept)[0][0] == parts_of(receipt.text)[0][0]
        except (OSError, VerificationError):
            return False

    def _set_aside(self, besides: Container[int]) -> None:
        """After a fork, the log gives their indices to other entries. They are still claims."""
        for entry, path in self._files().items():
            if entry not in besides:
                lost = path.parent / _LOST / f"{entry}-{secrets.token_hex(4)}.json"
                with writing(lost.parent):
                    lost.parent.mkdir(exist_ok=True)
                    move_file(path, lost)
                log.warning("The log lacks the payout in %s. Send it to the operator.", lost)

    def _check_owner(self, receipt: Receipt) -> None:
        if receipt.contributor != self.contributor:
            raise VerificationError(f"The receipt is for {receipt.contributor}, not for this node.")

    def _files(self) -> dict[int, Path]:
        found = self.receipt_folder.glob("*.json")
        return {int(path.stem): path for path in found if path.stem.isdecimal()}


class _NodeWatcher(Watcher):
    def __init__(self, witness: Witness) -> None:
        super().__init__(witness.address, witness.key, ca=witness.folder / AUTHORITY)
        self._own = witness.memory

    def check_logged(self, entry: bytes, index: int) -> None:
        keys, checkpoint = self._follow()
        path, size = f"/log/entries/{index}/proof", {"size": checkpoint.size}
        inclusion = self._server.ask(Inclusion, "GET", path, params=size)
        if open_proof(inclusion.proof, entry, keys) != (index, checkpoint):
            raise VerificationError("The proof is from another log than the one being shown.")

    def _memory(self) -> Memory:
        return self._own
