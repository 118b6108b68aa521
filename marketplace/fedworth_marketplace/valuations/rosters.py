"""Who takes part in a job: the roster as it is logged, and those dropped from it later."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import delete, select
from sqlalchemy.orm import Session, undefer

from fedworth.errors import FedworthError, InputError, VerificationError
from fedworth.proofs import Participation, hash_terms
from fedworth.valuation import sharing
from fedworth_marketplace.db.records import Participant, Principal, ValuationRecord
from fedworth_marketplace.db.records.jobs import SavedBatch
from fedworth_marketplace.errors import ConflictError
from fedworth_marketplace.ledger import checks, entries, log
from fedworth_marketplace.market import Books, Marketplace
from fedworth_marketplace.parties import contributors
from fedworth_marketplace.valuations import endings, leases, orders
from fedworth_marketplace.valuations.reasons import Reason


class TooFewContributorsError(FedworthError):
    """Too few agreed to the terms, or stayed. The reasons are kept and the buyer is refunded."""


class RequiredMissingError(FedworthError):
    """A contributor whom the order requires stays out, or was dropped. The buyer is refunded."""


class NodeLeftError(VerificationError):
    """A player's node is not, or no longer, in the pool. Nothing was written."""


@dataclass(frozen=True)
class Player:
    """A contributor who agreed, with the rows of all its nodes together."""

    contributor: str
    rows: int
    participations: Sequence[Participation]
    cells: Sequence[Sequence[tuple[int, int]]] = ()
    """For each node, its classes with their counts of rows. These are not logged."""
    models: Sequence[str] = ()
    """Those of the order's that all its nodes serve. Nor are these logged."""
    distinct: Sequence[int] = ()
    """For each node, its count of different rows. The sum is logged. Without them, all differ."""


@dataclass(frozen=True)
class LoggedRoster:
    seed: int
    players: Sequence[Player]
    """All who agreed, in the log's order."""
    dropped: frozenset[str]
    copies: sharing.Groups = ()
    """As they were logged, whoever was dropped since."""


@dataclass(frozen=True)
class Drop:
    cause: entries.DropCause
    reason: str


def record_roster(
    market: Marketplace,
    job_id: str,
    players: Sequence[Player],
    refusals: Mapping[str, str],
    copies: sharing.Groups = (),
    *,
    lease: int,
) -> int:
    """Log who takes part, in the order of the game's players, and return the seed.

    `refusals` maps each contributor who stays out to its reason. Raises VerificationError for a
    participation that doesn't hold. After refunding the buyer, raises TooFewContributorsError or
    RequiredMissingError.
    """
    with market.write() as books:
        valuation, _ = leases.held(books.session, job_id, lease)
        if valuation.seed is not None:
            raise ConflictError(f"{job_id} already has its roster.")
        terms = orders.terms_of(books.session, valuation)
        terms_hash = hash_terms(log.entry_at(books.session, valuation.terms_entry))
        nonces = _seat(books, valuation, terms_hash, players, refusals, copies)
        for player in players:
            checks.ask_of(terms, player.participations)
        rows = {player.contributor: player.rows for player in players}
        for number, group in enumerate(copies):
            merged = entries.Copies(valuation=job_id, contributors=list(group))
            checks.check_copies(merged, terms, rows, copies[:number])
            books.record(merged)
        distinct = len(sharing.representatives(list(rows), copies))
        if not (refunded := _refund_if_short(books, valuation, terms, rows, distinct)):
            seed = valuation.seed = checks.seed_of(terms, terms_hash, nonces)
            books.record(
                entries.RosterClosed(valuation=job_id, contributors=len(players), seed=seed)
            )
            return seed
    # Raised outside the transaction, which would otherwise undo the refund.
    raise refunded


def record_drops(
    market: Marketplace, job_id: str, drops: Mapping[str, Drop], *, lease: int, keep_batches: bool
) -> None:
    """Log that these contributors are out. The buyer finds them among the refusals.

    Raises TooFewContributorsError or RequiredMissingError after refunding the buyer.
    """
    with market.write() as books:
        session = books.session
        valuation, _ = leases.held(session, job_id, lease)
        participants = {
            participant.contributor_id: participant
            for participant in orders.players_of(session, valuation)
        }
        if not drops.keys() <= participants.keys():
            raise InputError("Only a contributor who still takes part can be dropped.")
        gone = _left(session, valuation)
        for contributor, drop in drops.items():
            if drop.cause == "left" and contributor not in gone:
                raise InputError(f"No node of {contributor} has left the pool.")
            books.record(
                entries.Dropped(valuation=job_id, contributor=contributor, cause=drop.cause)
            )
            participant = participants.pop(contributor)
            participant.player = None
            participant.refusal = endings.storable(f"Dropped during the job, unpaid. {drop.reason}")
        if not keep_batches:
            session.execute(delete(SavedBatch).where(SavedBatch.valuation_id == job_id))
        terms = orders.terms_of(session, valuation)
        distinct = len(sharing.representatives(list(participants), copies_of(session, valuation)))
        refunded = _refund_if_short(books, valuation, terms, participants, distinct)
    if refunded:
        raise refunded


def roster_of(session: Session, valuation: ValuationRecord) -> LoggedRoster | None:
    if valuation.seed is None:
        return None
    participants = _agreed(session, valuation)
    players = [
        Player(
            participant.contributor_id,
            participant.row_count,
            [Participation.from_json(node) for node in held["participations"]],
            [[(y, rows) for y, rows in node] for node in held["cells"]],
            held.get("models", ()),
            held.get("distinct", ()),
        )
        for participant in participants
        if (held := participant.nodes)
    ]
    dropped = frozenset(
        participant.contributor_id for participant in participants if participant.player is None
    )
    return LoggedRoster(valuation.seed, players, dropped, _groups(participants))


def copies_of(session: Session, valuation: ValuationRecord) -> sharing.Groups:
    """The groups of copies among those who still take part."""
    participants = _agreed(session, valuation)
    return sharing.among(
        _groups(participants), (s.contributor_id for s in participants if s.player is not None)
    )


def distinct_rows(session: Session, valuation: ValuationRecord) -> dict[str, int]:
    """Of those who still take part, in their order: the rows that a payout rule counts."""
    return {
        each.contributor_id: sum((each.nodes or {}).get("distinct", ())) or each.row_count
        for each in _agreed(session, valuation)
        if each.player is not None
    }


def asks_of(session: Session, valuation: ValuationRecord) -> dict[str, int]:
    """Of all who agreed, as their nodes signed them."""
    terms, roster = orders.terms_of(session, valuation), roster_of(session, valuation)
    players = roster.players if roster else ()
    return {each.contributor: checks.ask_of(terms, each.participations) for each in players}


def require_none_left(session: Session, valuation: ValuationRecord) -> None:
    for contributor in _left(session, valuation):
        raise NodeLeftError(f"A node of {contributor} has left the pool.")


def present_keys(market: Marketplace, pool_id: str) -> set[str]:
    """The public keys of the nodes that are in the pool now."""
    with market.read() as session:
        return set(_owners(session, pool_id))


def _owners(session: Session, pool_id: str) -> dict[str, str]:
    return {
        node.public_key: node.contributor_id for node in contributors.nodes_of(session, pool_id)
    }


def _agreed(session: Session, valuation: ValuationRecord) -> Sequence[Participant]:
    query = select(Participant).where(
        Participant.valuation_id == valuation.id, Participant.place.is_not(None)
    )
    return session.scalars(
        query.options(undefer(Participant.nodes)).order_by(Participant.place)
    ).all()


def _groups(participants: Sequence[Participant]) -> sharing.Groups:
    return [
        participant.nodes["copies"]
        for participant in participants
        if participant.nodes and participant.nodes["copies"]
    ]


def _left(session: Session, valuation: ValuationRecord) -> list[str]:
    """The players who signed with a node that has since been revoked or withdrawn."""
    owners = _owners(session, valuation.pool_id)
    return [
        participant.contributor_id
        for participant in _agreed(session, valuation)
        if participant.player is not None and participant.nodes
        if any(node["public_key"] not in owners for node in participant.nodes["participations"])
    ]


def _refund_if_short(
    books: Books,
    valuation: ValuationRecord,
    terms: entries.Terms,
    present: Collection[str],
    distinct: int,
) -> FedworthError | None:
    """The error to raise, if the job cannot go on with those `present`."""
    if distinct < terms.fewest_contributors:
        reason = Reason.TOO_FEW if valuation.seed is None else Reason.TOO_FEW_LEFT
        endings.refund(books, valuation, "too-few-contributors", reason)
        return TooFewContributorsError(reason)
    if checks.lacking(terms, present):
        endings.refund(books, valuation, "conditions", Reason.REQUIRED_ABSENT)
        return RequiredMissingError(Reason.REQUIRED_ABSENT)
    return None


def _seat(
    books: Books,
    valuation: ValuationRecord,
    terms_hash: bytes,
    players: Sequence[Player],
    refusals: Mapping[str, str],
    copies: sharing.Groups,
) -> list[bytes]:
    """Log each agreement and refusal, and return all the nodes' nonces."""
    owners = _owners(books.session, valuation.pool_id)
    listed = [*(player.contributor for player in players), *refusals]
    if len(set(listed)) < len(listed) or not all(books.session.get(Principal, c) for c in listed):
        raise InputError("A roster lists contributors of the pool, each at most once.")
    if any(player.rows < 1 or not player.participations for player in players):
        raise InputError("A contributor takes part with at least one row and one node.")

    nonces, led = [], {group[0]: list(group) for group in copies}
    for number, player in enumerate(players):
        if any(each.public_key not in owners for each in player.participations):
            raise NodeLeftError(f"{player.contributor} signed with a key that is not in the pool.")
        distinct = sum(player.distinct) or player.rows
        agreed = entries.Agreed(
            valuation=valuation.id,
            contributor=player.contributor,
            rows=int(player.rows),
            distinct_rows=None if distinct == player.rows else distinct,
            nodes=[participation.to_json() for participation in player.participations],
        )
        nonces += checks.check_agreement(agreed, terms_hash, owners)
        books.record(agreed)
        books.session.add(
            Participant(
                valuation_id=valuation.id,
                contributor_id=agreed.contributor,
                player=number,
                place=number,
                row_count=agreed.rows,
                nodes={
                    "participations": agreed.nodes,
                    "cells": player.cells,
                    "models": player.models,
                    "distinct": player.distinct,
                    "copies": led.get(player.contributor),
                },
            )
        )
    for contributor, reason in refusals.items():
        books.record(entries.Refused(valuation=valuation.id, contributor=contributor))
        refusal = endings.storable(reason)
        books.session.add(
            Participant(valuation_id=valuation.id, contributor_id=contributor, refusal=refusal)
        )
    return nonces
