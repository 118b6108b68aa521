"""Nodes, and the invitations with which they join."""

from datetime import timedelta

from fastapi import APIRouter, Response

from fedworth import proofs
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
def list_nodes(visit: ContributorOrOverseer, after: str = "") -> Response:
    online = visit.served.online()
    with visit.read() as session:
        found = nodes.page(session, visit.caller, after, PAGE_SIZE + 1)
        return visit.page(
            "nodes",
            page=page_of(found, PAGE_SIZE, lambda node: node.id),
            states={node.id: nodes.state_of(node, online) for node in found},
        )


@router.post("/nodes/{node}/removal")
def remove_node(visit: ContributorItselfOrOperator, node: str) -> Response:
    with visit.write() as books:
        removed = nodes.remove(books, visit.key, node)
    return visit.done("/nodes", f"The node is {removed.left}, and takes part in nothing more.")


@router.get("/invitations")
def list_invitations(visit: Overseer, after: str = "", pool: str = "") -> Response:
    with visit.read() as session:
        found = queries.invitations(session, after, PAGE_SIZE + 1)
        return visit.page(
            "invitations",
            page=page_of(found, PAGE_SIZE, lambda each: each.id),
            states={each.id: contributors.state_of(each) for each in found},
            pools=queries.pool_names(session),
            chosen=pool,
        )


@router.post("/invitations")
@corrected_on(list_invitations)
def invite(visit: Operator, pool: Text = "", contributor: Text = "", days: Text = "") -> Response:
    # Capped, as a `timedelta` overflows. The service refuses what is too long.
    most = contributors.MAX_INVITATION_AGE.days + 1
    lifetime, served = timedelta(min(fields.whole(days, "The number of days"), most)), visit.served
    with visit.write() as books:
        _, secret = contributors.invite(
            books, pools.get(books.session, pool), contributor, lifetime
        )
    code = proofs.Invitation(served.address, secret, proofs.pin_certificate(served.ca_certificate))
    text = f"Send this invitation to {contributor}, whose node joins with it."
    return visit.done("/invitations", text, code.encode())


@router.post("/invitations/{invitation}/cancellation")
def cancel_invitation(visit: Operator, invitation: str) -> Response:
    with visit.write() as books:
        contributors.cancel_invitation(books, invitation)
    return visit.done("/invitations", "The invitation is cancelled.")
