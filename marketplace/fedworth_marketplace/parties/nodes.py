"""Nodes that have joined: who sees them, and how they leave."""

from collections.abc import Collection, Sequence
from enum import StrEnum
from typing import Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from fedworth_marketplace.db.records import ApiKey, Node, Principal, now
from fedworth_marketplace.errors import ForbiddenError, NotFoundError
from fedworth_marketplace.ledger.entries import NodeLeft
from fedworth_marketplace.market import Books
from fedworth_marketplace.parties import principals
from fedworth_marketplace.parties.principals import OVERSEERS, Role


class NodeState(StrEnum):
    ONLINE = "online"
    OFFLINE = "offline"
    REVOKED = "revoked"
    WITHDRAWN = "withdrawn"


def state_of(node: Node, online: Collection[str]) -> NodeState:
    """`online` holds the public keys of the connected nodes."""
    if node.left:
        return NodeState(node.left)
    return NodeState.ONLINE if node.public_key in online else NodeState.OFFLINE


def get(session: Session, caller: Principal, node_id: str) -> Node:
    node = session.get(Node, node_id)
    if node is None or (caller.role not in OVERSEERS and node.contributor_id != caller.id):
        raise NotFoundError(f"You have no node {node_id!r}. List the nodes to see their ids.")
    return node


def page(session: Session, caller: Principal, after: str, limit: int) -> Sequence[Node]:
    """In the order of joining, starting after the node with the id `after`, if one is given."""
    query = select(Node).order_by(Node.entry).limit(limit)
    if caller.role not in OVERSEERS:
        query = query.where(Node.contributor_id == caller.id)
    if after:
        query = query.where(Node.entry > get(session, caller, after).entry)
    return session.scalars(query).all()


def remove(books: Books, key: ApiKey, node_id: str) -> Node:
    """The operator revokes a node, and its contributor withdraws it. A repeat logs nothing.

    A withdrawn node keeps its API key, to collect its last receipts, until it is revoked too.
    """
    caller = principals.authorise(key, Role.OPERATOR, Role.CONTRIBUTOR)
    node = get(books.session, caller, node_id)
    if key.node_id not in (None, node.id):
        raise ForbiddenError("A node's key withdraws only that node. Use the contributor's own.")
    cause: Literal["revoked", "withdrawn"] = (
        "revoked" if caller.role == Role.OPERATOR else "withdrawn"
    )
    if not node.left:
        node.left, node.left_at = cause, now()
        books.record(
            NodeLeft(
                contributor=node.contributor_id,
                pool=node.pool_id,
                public_key=node.public_key,
                cause=cause,
            )
        )
    if cause == "revoked":
        for its_key in books.session.scalars(select(ApiKey).where(ApiKey.node_id == node.id)).all():
            principals.drop_key(books.session, its_key)
    return node
