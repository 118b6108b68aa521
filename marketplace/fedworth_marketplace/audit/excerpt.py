"""One valuation's entries and evidence, with which a contributor repeats its audit offline."""

import base64
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ValidationError
from sqlalchemy import select
from sqlalchemy.orm import Session

from fedworth import proofs
from fedworth.errors import FedworthError, VerificationError
from fedworth.proofs.inclusion import open_proof
from fedworth_marketplace.db.records import Node, Participant, ValuationFile, ValuationRecord
from fedworth_marketplace.errors import ConflictError, NotFoundError, WrongEntryError
from fedworth_marketplace.ledger import entries, log
from fedworth_marketplace.ledger.replay import Replay
from fedworth_marketplace.money.currency import Currency
from fedworth_marketplace.valuations import orders


class _Proven(BaseModel):
    entry: str
    proof: str


class _Excerpt(BaseModel):
    format: Literal["fedworth-excerpt/1"]
    entries: list[_Proven]
    handovers: list[str]
    evidence: str
    """In base64."""


@dataclass(frozen=True)
class Verified:
    """What an excerpt that holds says. `payouts` are by the index of their entry."""

    valuation: str
    settled: bool
    currency: Currency
    checkpoint: proofs.Checkpoint
    payouts: dict[int, entries.Payout]


def is_withheld(valuation: ValuationRecord, terms: entries.Terms) -> bool:
    """The evidence holds the model's score, which a refunded buyer must not get from a friend."""
    return valuation.state == orders.State.REFUNDED and terms.conditions is not None


def write(session: Session, contributor_id: str, valuation_id: str, size: int | None = None) -> str:
    """For a contributor who was valued in it, under the checkpoint of `size` or the latest."""
    participant = session.get(Participant, (valuation_id, contributor_id))
    checkpoint = log.checkpoint_at(session, size)
    if not participant or (participant.payout_entry or checkpoint.size) >= checkpoint.size:
        raise NotFoundError("You were not valued in that valuation. Your receipts list them all.")
    valuation = session.get_one(ValuationRecord, valuation_id)
    if is_withheld(valuation, orders.terms_of(session, valuation)):
        raise ConflictError(
            "This order had conditions and was refunded, so only auditors get its evidence."
        )
    read = log.hashes(session)
    evidence = session.get_one(ValuationFile, (valuation.id, orders.FileKind.EVIDENCE)).content
    return _Excerpt(
        format="fedworth-excerpt/1",
        entries=[
            _Proven(
                entry=log.entry_at(session, index).decode(),
                proof=log.prove(index, checkpoint, read),
            )
            for index in _indices(session, valuation)
        ],
        handovers=log.handovers(session, checkpoint.size),
        evidence=base64.b64encode(evidence).decode(),
    ).model_dump_json(indent=2)


def verify(content: bytes | str, key: str) -> Verified:
    """Check an excerpt with nothing but the marketplace's first verifier key.

    1. Every entry is in the log of one signed checkpoint.
    2. The evidence has the logged hash.
    3. The entries keep every rule of the full audit, from the terms to the settlement or refund.

    It cannot tell whether the buyer had the money, or whether the pool's rules allowed the terms.

    Raises VerificationError if any of that fails, and InputError if `key` is no verifier key.
    """
    first = proofs.VerifierKey.parse(key)
    try:
        excerpt = _Excerpt.model_validate_json(content)
        evidence = base64.b64decode(excerpt.evidence, validate=True)
    except (ValidationError, ValueError):
        raise VerificationError("This is no whole file of the format fedworth-excerpt/1.") from None

    def read_evidence(sha256: str) -> bytes:
        if hashlib.sha256(evidence).hexdigest() != sha256:
            raise VerificationError("The evidence does not have the logged hash.")
        return evidence

    keys, replay = proofs.KeyChain(first).extended(excerpt.handovers), Replay(first, read_evidence)
    proven = [open_proof(each.proof, each.entry.encode(), keys) for each in excerpt.entries]
    indices = [index for index, _ in proven]
    if indices[:1] != [0] or indices != sorted(set(indices)) or len({c for _, c in proven}) > 1:
        raise VerificationError("The entries are not those of one log, each once and in order.")
    payouts = {}
    for index, each in zip(indices, excerpt.entries, strict=True):
        try:
            event = entries.read_entry(each.entry.encode()).event
            if isinstance(event, entries.Terms):
                # The buyer's deposits are none of a contributor's business.
                replay.balances[event.buyer] = event.budget
            elif isinstance(event, entries.Payout):
                payouts[index] = event
            replay.apply(index, proofs.leaf_hash(each.entry.encode()), event)
        except WrongEntryError:
            raise
        except FedworthError as error:
            raise WrongEntryError(index, str(error)) from error
    if replay.open or replay.settled + replay.refunded != 1 or not payouts:
        raise VerificationError("The entries are not one valuation's, from its terms to its end.")
    valuation = payouts[max(payouts)].valuation
    return Verified(valuation, bool(replay.settled), replay.currency, proven[0][1], payouts)


def _indices(session: Session, valuation: ValuationRecord) -> list[int]:
    """The founding entry, the valuation's own, and the joining and leaving of nodes that signed."""
    events = dict(_until_its_end(session, valuation))
    signers = {
        node["public_key"]
        for event in events.values()
        if isinstance(event, entries.Agreed)
        for node in event.nodes
    }
    joined = session.scalars(select(Node.entry).where(Node.public_key.in_(signers)))
    during = (
        index
        for index, event in events.items()
        if not isinstance(event, entries.NodeLeft) or event.public_key in signers
    )
    return sorted({0, *joined, *during})


def _until_its_end(
    session: Session, valuation: ValuationRecord
) -> Iterator[tuple[int, entries.Event]]:
    """Its own entries, and those of nodes that left meanwhile."""
    size = log.latest_checkpoint(session).size
    for index, _, entry in log.stream(session, valuation.terms_entry, size):
        own = getattr(entry.event, "valuation", None) == valuation.id
        if own or isinstance(entry.event, entries.NodeLeft):
            yield index, entry.event
        if own and isinstance(entry.event, entries.Settled | entries.Refunded):
            return
