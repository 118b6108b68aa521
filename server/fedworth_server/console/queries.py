"""What pages ask of the database and the API does not. Their callers check who may see it."""

from collections.abc import Collection, Sequence

from sqlalchemy import func, select, tuple_
from sqlalchemy.orm import Session

from fedworth_marketplace.db.records import (
    Account,
    ApiKey,
    Invitation,
    Node,
    Participant,
    Pool,
    Posting,
    Principal,
    ValuationRecord,
)
from fedworth_marketplace.ledger import search


def holdings(session: Session) -> dict[str, int]:
    """The balances of each kind of account. They sum to zero."""
    total = select(func.sum(Account.balance))
    return {
        kind: int(session.scalar(total.where(Account.id.startswith(kind))) or 0)
        for kind in ("buyer", "escrow", "contributor", "payment", "fees", "outside")
    }


def node_keys(session: Session, contributor_id: str | None = None) -> Sequence[str]:
    """The public keys of the nodes that have not left: one contributor's, or everyone's."""
    query = select(Node.public_key).where(Node.left.is_(None))
    if contributor_id:
        query = query.where(Node.contributor_id == contributor_id)
    return session.scalars(query).all()


def keys(session: Session, after: str, limit: int) -> list[tuple[ApiKey, Node | None]]:
    """By their owners' names, starting after the key with the id `after`, if there is one."""
    order = Principal.name, ApiKey.id
    query = select(ApiKey, Node).join(ApiKey.principal).outerjoin(Node, Node.id == ApiKey.node_id)
    if last := session.scalar(select(ApiKey).where(ApiKey.id == after)):
        query = query.where(tuple_(*order) > (last.principal.name, last.id))
    return [(row[0], row[1]) for row in session.execute(query.order_by(*order).limit(limit))]


def key_holders(session: Session, contributor_ids: Collection[str]) -> set[str]:
    """Those of these contributors, and of their nodes, that have a key."""
    holder = func.coalesce(ApiKey.node_id, ApiKey.principal_id)
    return set(session.scalars(select(holder).where(ApiKey.principal_id.in_(contributor_ids))))


def participants(
    session: Session, contributor_id: str, before: int, limit: int
) -> list[tuple[Participant, ValuationRecord]]:
    """The valuations that a contributor was asked to join, newest first."""
    query = (
        select(Participant, ValuationRecord)
        .join(ValuationRecord, ValuationRecord.id == Participant.valuation_id)
        .where(Participant.contributor_id == contributor_id, ValuationRecord.terms_entry < before)
        .order_by(ValuationRecord.terms_entry.desc())
    )
    return [(row[0], row[1]) for row in session.execute(query.limit(limit))]


def statement_entries(session: Session, account_id: str, among: range, limit: int) -> Sequence[int]:
    """The indices of the log entries in the account's statement, newest first."""
    within = Posting.entry >= among.start, Posting.entry < among.stop
    query = select(Posting.entry).distinct().where(search.moves(account_id), *within)
    return session.scalars(query.order_by(Posting.entry.desc()).limit(limit)).all()


def invitations(session: Session, after: str, limit: int) -> Sequence[Invitation]:
    """Newest first, starting after the invitation with the id `after`, if one is given."""
    query = select(Invitation).order_by(Invitation.created_at.desc(), Invitation.id.desc())
    if last := session.scalar(select(Invitation).where(Invitation.id == after)):
        same_time = (Invitation.created_at == last.created_at) & (Invitation.id < last.id)
        query = query.where((Invitation.created_at < last.created_at) | same_time)
    return session.scalars(query.limit(limit)).all()


def pool_names(session: Session, *, open_only: bool = False) -> dict[str, str]:
    """Each pool's name by its id, in the order of the names."""
    query = select(Pool.id, Pool.name).order_by(Pool.name)
    if open_only:
        query = query.where(Pool.closed_at.is_(None))
    return {row[0]: row[1] for row in session.execute(query)}
