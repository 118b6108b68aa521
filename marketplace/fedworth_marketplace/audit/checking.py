"""Check a log with nothing but the marketplace's first verifier key. No files, no database."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from fedworth import proofs
from fedworth.errors import FedworthError, VerificationError
from fedworth_marketplace.errors import WrongEntryError
from fedworth_marketplace.ledger.entries import Entry, Measured, Rotated, read_entry
from fedworth_marketplace.ledger.replay import Replay
from fedworth_marketplace.money.currency import Currency


@dataclass(frozen=True)
class Report:
    """What a log that holds says. `balances` leaves out the empty accounts."""

    origin: str
    entries: int
    rotations: int
    settled: int
    refunded: int
    open: int
    currency: Currency
    balances: dict[str, int]
    unchallenged: int = 0
    """Valuations whose terms ask for a challenge, and that have no transcript."""


@dataclass(frozen=True)
class Claim:
    """A checkpoint, and its name in messages. Which key must have signed it, only the log says."""

    name: str
    note: str

    def read(self, keys: proofs.KeyChain | None = None) -> proofs.Checkpoint:
        """Its signature is checked only if `keys` are given."""
        try:
            return keys.open(self.note) if keys else proofs.read_checkpoint(self.note)
        except VerificationError as error:
            raise VerificationError(f"{self.name} does not hold. {error}") from error


class Audit:
    """Is given each entry in turn, and keeps none of them.

    1. Each entry is canonical, in its place, and follows the entry before it.
    2. Each signing key was named by the one before it.
    3. Each event keeps the rules: nodes signed the terms, the seed follows from their nonces, the
       evidence has its logged hash, values follow from the evidence and payouts from the values,
       asks and the order's conditions are kept, each escrow resolves once, and no account is
       overdrawn.
    4. The key of its time signed the checkpoint, and the earlier one.
    5. The first entries have the earlier checkpoint's root, and all of them have the checkpoint's.

    Raises WrongEntryError where an entry can be named, and VerificationError otherwise.
    """

    def __init__(
        self,
        key: proofs.VerifierKey,
        latest: Claim,
        earlier: Claim | None,
        read_evidence: Callable[[Measured], bytes],
    ) -> None:
        self.keys, self.tree = proofs.KeyChain(key), proofs.Frontier()
        self._latest, self._earlier = latest, earlier
        self._size = latest.read().size
        self._earlier_size = earlier.read().size if earlier else None
        self.evidence = b""
        """That of the latest valuation to log any."""
        self._read_evidence = read_evidence
        self._replay = Replay(key, lambda _: self.evidence)
        self._previous: bytes | None = None
        self._check_earlier()

    @property
    def balances(self) -> Mapping[str, int]:
        return self._replay.balances

    @property
    def currency(self) -> Currency:
        return self._replay.currency

    def add(self, content: bytes) -> tuple[Entry, dict[tuple[int, int], bytes]]:
        """Returns the entry, and the subtrees that it completes."""
        index, leaf = self.tree.size, proofs.leaf_hash(content)
        if index >= self._size:
            self._latest.read(self.keys)
            raise WrongEntryError(index, "It was added after the checkpoint, so nobody signed it.")
        try:
            entry = read_entry(content)
            _check_place(entry, index, self._previous)
            if isinstance(entry.event, Rotated):
                self._rotate(index, entry.event)
            elif isinstance(entry.event, Measured):
                self.evidence = self._read_evidence(entry.event)
            self._replay.apply(index, leaf, entry.event)
        except WrongEntryError:
            raise
        except FedworthError as error:
            raise WrongEntryError(index, str(error)) from error
        subtrees, self._previous = self.tree.append(leaf), leaf
        self._check_earlier()
        return entry, subtrees

    def finish(self) -> Report:
        size, replay = self.tree.size, self._replay
        if size < max(self._size, 1):
            raise WrongEntryError(size, f"It is missing: the checkpoint covers {self._size}.")
        checkpoint = self._latest.read(self.keys)
        if self.tree.root() != checkpoint.root:
            raise WrongEntryError(
                size - 1,
                "The entries do not give the signed root: this one was changed, or an earlier one "
                "was and all after it were rewritten to match.",
            )
        if self._earlier and (kept := self._earlier.read()).size > size:
            if kept.origin != checkpoint.origin:
                raise VerificationError(f"{self._earlier.name} is of another log, {kept.origin}.")
            # A key that signed it may be missing from a log that was cut short.
            raise VerificationError(
                f"The log has {size} entries, but had {kept.size} at the earlier checkpoint. "
                "It was rolled back, or this copy is the older of the two."
            )
        replay.finish()
        return Report(
            origin=checkpoint.origin,
            entries=size,
            rotations=len(self.keys.handovers),
            settled=replay.settled,
            refunded=replay.refunded,
            open=len(replay.open),
            currency=replay.currency,
            balances=dict(replay.balances),
            unchallenged=replay.unchallenged,
        )

    def _rotate(self, index: int, rotated: Rotated) -> None:
        self.keys = self.keys.extended([rotated.handover])
        if (self.keys.handovers[-1].index, str(self.keys.present)) != (index, rotated.key):
            raise VerificationError("Its handover is for another key or another entry.")

    def _check_earlier(self) -> None:
        if self._earlier is None or self.tree.size != self._earlier_size:
            return
        if self._earlier.read(self.keys).root != self.tree.root():
            raise VerificationError(
                f"History was rewritten: the first {self.tree.size} entries are not those of the "
                "earlier checkpoint."
            )


def _check_place(entry: Entry, index: int, previous: bytes | None) -> None:
    if entry.index != index:
        raise VerificationError(
            f"It was written as entry {entry.index}: entries were removed, added or reordered."
        )
    if previous is None:
        if entry.previous is not None:
            raise VerificationError("The first entry follows no other.")
    elif entry.previous != previous.hex():
        raise WrongEntryError(
            index - 1, f"It was changed: it does not have the hash that entry {index} gives for it."
        )
