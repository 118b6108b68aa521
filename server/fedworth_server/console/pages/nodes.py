"""Nodes, and the invitations with which they join."""

from datetime import timedelta

from fastapi import APIRouter, Response

from fedworth_marketplace.parties import contributors, nodes, pools
from fedworth_server.api.paging import page_of
from fedworth_server.console import fields, queries
from fedworth_server.console.dependencies import (
    PAGE_SIZE,
    ContributorItselfOrOperator,
    ContributorOrOverseer,
    Operator,
    Overseer,
    Text,
    corrected_on,
)

router = APIRouter()


@router.get("/nodes")
def list_nodes(context: ContributorOrOverseer, after: str = "") -> Response:
    online = context.server.online()
    with context.read() as session:
        found = nodes.page(session, context.caller, after, PAGE_SIZE + 1)
        return context.page(
            "nodes",
            page=page_of(found, PAGE_SIZE, lambda node: node.id),
            states={node.id: nodes.state_of(node, online) for node in found},
        )


@router.post("/nodes/{node}/removal")
def remove_node(context: ContributorItselfOrOperator, node: str) -> Response:
    with context.write() as books:
        removed = nodes.remove(books, context.key, node)
        said = f"{removed.id} is {removed.left} from {removed.pool.name}"
    return context.done("/nodes", f"{said}, and takes part in nothing more.")


@router.get("/invitations")
def list_invitations(context: Overseer, after: str = "", pool: str = "") -> Response:
    with context.read() as session:
        found = queries.invitations(session, after, PAGE_SIZE + 1)
        return context.page(
            "invitations",
            page=page_of(found, PAGE_SIZE, lambda each: each.id),
            states={each.id: contributors.state_of(each) for each in found},
            pools=queries.pool_names(session),
            chosen=pool,
        )


@router.post("/invitations")
@corrected_on(list_invitations)
def invite(context: Operator, pool: Text = "", contributor: Text = "", days: Text = "") -> Response:
    # Capped, as a `timedelta` overflows. The service refuses what is too long.
    most = contributors.MAX_INVITATION_AGE.days + 1
    lifetime = timedelta(min(fields.whole(days, "The number of days"), most))
    with context.write() as books:
        _, secret = contributors.invite(
            books, pools.get(books.session, pool), contributor, lifetime
        )
    text = f"Send this invitation to {contributor}, whose node joins with it."
    return context.done("/invitations", text, context.server.invitation_code(secret))


@router.post("/invitations/{invitation}/cancellation")
def cancel_invitation(context: Operator, invitation: str) -> Response:
    with context.write() as books:
        contributors.cancel_invitation(books, invitation)
    return context.done("/invitations", "The invitation is cancelled.")
