"""Invitations, and the nodes that join with them and leave again."""

from collections.abc import Collection
from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Depends
from pydantic import Field

from fedworth.api import Page
from fedworth.api.pools import Invitation, InvitationStatus, Membership, Node
from fedworth.valuation import MAX_AMOUNT
from fedworth_marketplace.db import records
from fedworth_marketplace.errors import ForbiddenError
from fedworth_marketplace.parties import contributors, listing, nodes, pools, principals
from fedworth_server.api.dependencies import (
    Body,
    ContributorOrOverseer,
    Key,
    Operator,
    Overseer,
    Server,
    examples,
)
from fedworth_server.api.paging import PAGE_SIZE, After, Limit, page_of

router = APIRouter(tags=["nodes"])

_MAX_HOURS = contributors.MAX_INVITATION_AGE / timedelta(hours=1)


class InvitationRequest(Body):
    """`contributor` is a name. One that is already known gets a further node."""

    pool: str
    contributor: str
    hours: Annotated[float, Field(gt=0, le=_MAX_HOURS)] = 7 * 24

    model_config = examples({"pool": "heart", "contributor": "Cleveland", "hours": 48})


class JoinRequest(Body):
    """`secret` is the invitation's. `public_key` is the node's own: ECDSA P-256 in PEM."""

    secret: str
    public_key: str

    model_config = examples(
        {"secret": "FROM-THE-INVITATION", "public_key": "-----BEGIN PUBLIC KEY-----\n…"}
    )


class Declaration(Body):
    """All that a node declares. What is left out, or null, is taken back.

    `ask` counts towards the list price, and null means the pool's default. `rows` are rounded
    down. Buyers see sums and ranges over the pool's nodes, and never one node's declaration.
    """

    ask: Annotated[int, Field(ge=0, le=MAX_AMOUNT)] | None = None
    rows: int | None = None
    data_month: str | None = None

    model_config = examples({"ask": 25_000, "rows": 300, "data_month": "2026-03"})


async def _own_node(key: Key) -> str:
    if key.node_id is None:
        raise ForbiddenError("This needs a node's key. A node declares what its policy says.")
    return key.node_id


@router.post("/invitations", status_code=201)
def create_invitation(server: Server, _: Operator, request: InvitationRequest) -> Invitation:
    """The operator invites one node of a contributor to a pool."""
    with server.market.write() as books:
        pool, lifetime = pools.get(books.session, request.pool), timedelta(hours=request.hours)
        invitation, secret = contributors.invite(books, pool, request.contributor, lifetime)
    code = server.invitation_code(secret)
    return Invitation(
        invitation.id, code, invitation.contributor_id, pool.id, invitation.expires_at
    )


@router.get("/invitations")
def list_invitations(
    server: Server, _: Overseer, after: After = "", limit: Limit = PAGE_SIZE
) -> Page[InvitationStatus]:
    """Invitations and what became of them. For the operator and auditors."""
    with server.market.read() as session:
        found = [_status(each) for each in contributors.invitations(session, after, limit + 1)]
    return page_of(found, limit, lambda each: each.id)


@router.delete("/invitations/{invitation}")
def cancel_invitation(server: Server, _: Operator, invitation: str) -> InvitationStatus:
    """The operator cancels an invitation that no node has used."""
    with server.market.write() as books:
        return _status(contributors.cancel_invitation(books, invitation))


@router.post("/nodes", status_code=201)
def join(server: Server, request: JoinRequest) -> Membership:
    """Register a node's public key. The invitation's secret takes the place of an API key."""
    with server.market.write() as books:
        node = contributors.join(books, request.secret, request.public_key)
        pool = pools.get(books.session, node.pool_id)
        return Membership(
            node=node.id,
            contributor=node.contributor_id,
            contributor_name=node.contributor.name,
            pool=pool.id,
            pool_name=pool.name,
            schema=pool.schema,
            fleet_address=server.fleet_address,
            ca_certificate=server.ca_certificate,
            key=principals.issue_key(books.session, node.contributor_id, node),
        )


@router.get("/nodes")
def list_nodes(
    server: Server, caller: ContributorOrOverseer, after: After = "", limit: Limit = PAGE_SIZE
) -> Page[Node]:
    """In the order of joining. A contributor sees its own."""
    online = server.online()
    with server.market.read() as session:
        found = [_node(each, online) for each in nodes.page(session, caller, after, limit + 1)]
    return page_of(found, limit, lambda each: each.id)


@router.put("/node/listing")
def publish(server: Server, node: Annotated[str, Depends(_own_node)], request: Declaration) -> Node:
    """The node whose key this is declares its ask, and what its pool's listing may show."""
    online = server.online()
    with server.market.write() as books:
        found = books.session.get_one(records.Node, node)
        listing.publish(books, found, **request.model_dump())
        return _node(found, online)


@router.delete("/nodes/{node}")
def remove_node(server: Server, key: Key, node: str) -> Node:
    """The operator revokes the node and its key. Its contributor, or it itself, withdraws it."""
    with server.market.write() as books:
        return _node(nodes.remove(books, key, node), online=())


def _status(invitation: records.Invitation) -> InvitationStatus:
    return InvitationStatus(
        id=invitation.id,
        contributor=invitation.contributor_id,
        name=invitation.contributor.name,
        pool=invitation.pool_id,
        pool_name=invitation.pool.name,
        state=contributors.state_of(invitation),
        node=invitation.node_id,
        expires_at=invitation.expires_at,
    )


def _node(node: records.Node, online: Collection[str]) -> Node:
    return Node(
        id=node.id,
        contributor=node.contributor_id,
        name=node.contributor.name,
        pool=node.pool_id,
        pool_name=node.pool.name,
        state=nodes.state_of(node, online),
        joined_at=node.created_at,
        left_at=node.left_at,
        ask=node.ask,
        rows=node.row_count,
        data_month=node.data_month,
    )
