"""What an audited export says of one challenged valuation."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedworth.errors import VerificationError
from fedworth.proofs import leaf_hash
from fedworth_marketplace.audit.offline import verify
from fedworth_marketplace.ledger import entries


@dataclass(frozen=True)
class History:
    terms: entries.Terms
    agreed: list[entries.Agreed]
    copies: list[list[str]]
    dropped: frozenset[str]
    chosen: dict[str, Any] | None
    commitment_hash: bytes
    measured: entries.Measured
    evidence: bytes


def challenged_history(export: Path, key: str, transcript_sha256: str) -> History:
    """Of the valuation with this transcript. Raises as `verify` does."""
    running: defaultdict[str, list[tuple[bytes, entries.Event]]] = defaultdict(list)
    found: list[History] = []

    def follow(content: bytes, event: entries.Event, evidence: bytes) -> None:
        if isinstance(event, entries.Settled | entries.Refunded):
            del running[event.valuation]
        elif isinstance(event, entries.Terms | entries.Step):
            running[event.valuation].append((content, event))
            if isinstance(event, entries.Measured) and event.transcript_sha256 == transcript_sha256:
                found.append(_history(running[event.valuation], evidence))

    verify(export, key, on_entry=follow)
    if not found:
        raise VerificationError(
            "The log names no such transcript. It was changed, or the export is older than it."
        )
    return found[0]


def _history(steps: list[tuple[bytes, entries.Event]], evidence: bytes) -> History:
    terms, *events, measured = (event for _, event in steps)
    assert isinstance(terms, entries.Terms)
    assert isinstance(measured, entries.Measured)
    return History(
        terms,
        [each for each in events if isinstance(each, entries.Agreed)],
        [each.contributors for each in events if isinstance(each, entries.Copies)],
        frozenset(each.contributor for each in events if isinstance(each, entries.Dropped)),
        next((each.model for each in events if isinstance(each, entries.Chosen)), None),
        [leaf_hash(entry) for entry, each in steps if isinstance(each, entries.Committed)][-1],
        measured,
        evidence,
    )
