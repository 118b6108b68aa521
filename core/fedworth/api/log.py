"""The log's checkpoints, proofs, entries and receipts."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Head:
    """`key` is the first verifier key. `handovers` lead from it to the checkpoint's signer."""

    checkpoint: str
    key: str
    handovers: list[str]


@dataclass(frozen=True)
class Consistency:
    """An RFC 6962 consistency proof, in base64."""

    hashes: list[str]


@dataclass(frozen=True)
class Inclusion:
    """The text of a C2SP tlog-proof."""

    proof: str


@dataclass(frozen=True)
class LoggedEntry:
    """`content` is the leaf itself, as text."""

    index: int
    content: str


@dataclass(frozen=True)
class IssuedReceipt:
    """`receipt` is the text of the file to keep, and `index` the payout's place in the log."""

    index: int
    receipt: str


@dataclass(frozen=True)
class Verdict:
    """Unless the database `holds` the checkpoint, the server now signs nothing."""

    holds: bool


@dataclass(frozen=True)
class Audit:
    """`fault` names the first thing that does not hold. The counts are then null."""

    fault: str | None = None
    entries: int | None = None
    settled: int | None = None
    refunded: int | None = None
    open: int | None = None
