"""How a contributor comes to offer data to a pool: an invitation, then a node that redeems it."""

import secrets
from collections.abc import Collection, Sequence
from datetime import timedelta
from enum import StrEnum

from sqlalchemy import select
from sqlalchemy.orm import Session

from fedworth.errors import InputError
from fedworth.proofs import normalise_node_key
from fedworth_marketplace.db.records import Invitation, Node, Pool, new_id, now
from fedworth_marketplace.errors import AuthenticationError, ConflictError, NotFoundError
from fedworth_marketplace.ledger.entries import NodeJoined
from fedworth_marketplace.market import Books
from fedworth_marketplace.parties import pools, principals
from fedworth_marketplace.parties.principals import Role

MAX_INVITATION_AGE = timedelta(days=366)
REPEAT_WITHIN = timedelta(days=1)


class InvitationState(StrEnum):
    OPEN = "open"
    USED = "used"
    EXPIRED = "expired"
    CANCELLED = "cancelled"


def invite(books: Books, pool: Pool, name: str, lifetime: timedelta) -> tuple[Invitation, str]:
    """An invitation for one node, and its secret, of which only the hash is kept.

    A name that is already known is the same contributor: its nodes are paid as one player.
    """
    pools.check_open(pool)
    if not timedelta(0) < lifetime <= MAX_INVITATION_AGE:
        raise InputError(f"An invitation lasts for up to {MAX_INVITATION_AGE.days} days.")
    contributor = principals.find(books.session, Role.CONTRIBUTOR, name) or principals.create(
        books.session, Role.CONTRIBUTOR, name
    )
    secret = secrets.token_urlsafe(32)
    invitation = Invitation(
        id=new_id("invitation"),
        sha256=principals.hash_secret(secret),
        contributor_id=contributor.id,
        pool_id=pool.id,
        expires_at=now() + lifetime,
    )
    books.session.add(invitation)
    return invitation, secret


def invitations(session: Session, after: str, limit: int) -> Sequence[Invitation]:
    """By id, starting after the id `after`."""
    query = select(Invitation).where(Invitation.id > after).order_by(Invitation.id)
    return session.scalars(query.limit(limit)).all()


def state_of(invitation: Invitation) -> InvitationState:
    if invitation.node_id:
        return InvitationState.USED
    if invitation.cancelled:
        return InvitationState.CANCELLED
    return InvitationState.EXPIRED if invitation.expires_at <= now() else InvitationState.OPEN


def get_invitation(session: Session, invitation_id: str) -> Invitation:
    invitation = session.scalar(select(Invitation).where(Invitation.id == invitation_id))
    if invitation is None:
        raise NotFoundError(f"There is no invitation {invitation_id!r}. List them to see the ids.")
    return invitation


def cancel_invitation(books: Books, invitation_id: str) -> Invitation:
    invitation = get_invitation(books.session, invitation_id)
    if invitation.node_id:
        raise ConflictError(f"{invitation.node_id} has used this invitation. Revoke that node.")
    invitation.cancelled = True
    return invitation


def join(books: Books, secret: str, public_key: str) -> Node:
    """Register a node. The same node may repeat this for a day, in case the answer was lost."""
    session, public_key = books.session, normalise_node_key(public_key)
    invitation = session.get(Invitation, principals.hash_secret(secret))
    if invitation is None:
        raise AuthenticationError("This marketplace made no such invitation. Ask for a new one.")
    if invitation.cancelled:
        raise AuthenticationError("The operator cancelled this invitation. Ask for a new one.")
    known = session.scalars(select(Node).where(Node.public_key == public_key)).one_or_none()
    if known and known.left:
        raise ConflictError(
            f"The node with this key was {known.left}. Join from a new folder, with a new "
            "invitation."
        )
    if known and known.id == invitation.node_id:
        # A node's public key is in the log, so a used invitation must not yield API keys for ever.
        if now() > known.created_at + REPEAT_WITHIN:
            raise AuthenticationError(
                "This node joined over a day ago. If it lost the answer, join from a new folder "
                "with a new invitation."
            )
        return known
    if invitation.node_id:
        raise AuthenticationError("Another node has used this invitation. Ask for a new one.")
    pools.check_open(invitation.pool)
    if invitation.expires_at <= now():
        raise AuthenticationError(
            f"This invitation expired on {invitation.expires_at:%Y-%m-%d at %H:%M} UTC. "
            "Ask for a new one."
        )
    if known:
        raise ConflictError("A node with this key has already joined. Each node needs its own key.")

    joined = NodeJoined(
        contributor=invitation.contributor_id, pool=invitation.pool_id, public_key=public_key
    )
    node = Node(
        id=new_id("node"),
        contributor_id=joined.contributor,
        pool_id=joined.pool,
        public_key=public_key,
        entry=books.record(joined),
    )
    session.add(node)
    session.flush()
    invitation.node_id = node.id
    return node


def nodes_of(session: Session, pool_id: str) -> Sequence[Node]:
    """Those that have not left, in the order in which they joined."""
    query = select(Node).where(Node.pool_id == pool_id, Node.left.is_(None))
    return session.scalars(query.order_by(Node.entry)).all()


def is_registered(session: Session, public_key: str) -> bool:
    """Whether a node joined with this key, in the PEM that Flower writes, and has not left."""
    query = select(Node.id).where(Node.public_key == public_key, Node.left.is_(None))
    return session.scalar(query) is not None


def joined_and_away(nodes: Sequence[Node], online: Collection[str]) -> tuple[set[str], set[str]]:
    """The ids of these nodes' contributors, and of those with a node whose key is not `online`."""
    away = {node.contributor_id for node in nodes if node.public_key not in online}
    return {node.contributor_id for node in nodes}, away
