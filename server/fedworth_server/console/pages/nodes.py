"""Nodes, and the invitations with which they join."""

from datetime import timedelta

from fastapi import APIRouter, Response

from fedworth_marketplace.parties import contributors, nodes, pools, principals
from fedworth_marketplace.parties.principals import Role
from fedworth_server.api.downloads import download
from fedworth_server.api.paging import page_of
from fedworth_server.console import fields, queries
from fedworth_server.console.dependencies import (
    PAGE_SIZE,
    Anyone,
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
            keyed=queries.key_holders(session, {node.contributor_id for node in found}),
        )


@router.post("/nodes/{node}/removal")
def remove_node(context: ContributorItselfOrOperator, node: str) -> Response:
    with context.write() as books:
        removed = nodes.remove(books, context.key, node)
        said = f"{removed.id} is {removed.left} from {removed.pool.name}"
    ended = " Its key no longer works." * (context.caller.role == Role.OPERATOR)
    return context.done("/nodes", f"{said}, and takes part in nothing more.{ended}")


@router.get("/invitations")
def list_invitations(context: Overseer, after: str = "", pool: str = "") -> Response:
    with context.read() as session:
        found = queries.invitations(session, after, PAGE_SIZE + 1)
        return context.page(
            "invitations",
            page=page_of(found, PAGE_SIZE, lambda each: each.id),
            states={each.id: contributors.state_of(each) for each in found},
            pools=queries.pool_names(session, open_only=True),
            chosen=pool,
        )


@router.post("/invitations")
@corrected_on(list_invitations)
def invite(context: Operator, pool: Text = "", contributor: Text = "", days: Text = "") -> Response:
    # Capped, as a `timedelta` overflows. The service refuses what is too long.
    most = contributors.MAX_INVITATION_AGE.days + 1
    lifetime = timedelta(min(fields.whole(days, "The number of days"), most))
    with context.write() as books:
        known = principals.find(books.session, Role.CONTRIBUTOR, contributor)
        made, secret = contributors.invite(
            books, pools.get(books.session, pool), contributor, lifetime
        )
    who = f"{known.name}, whom you have invited before" if known else f"{contributor}, who is new"
    code = context.server.invitation_code(secret)
    return context.done(f"/invitations/{made.id}", f"Send this invitation to {who}.", code)


@router.get("/invitations/{invitation}")
def show_invitation(context: Overseer, invitation: str) -> Response:
    with context.read() as session:
        found = contributors.get_invitation(session, invitation)
        return context.page(
            "invitation",
            invitation=found,
            state=contributors.state_of(found),
            has_key=found.contributor_id in queries.key_holders(session, [found.contributor_id]),
            address=context.server.address,
        )


@router.get("/ca.pem")
def download_authority(context: Anyone) -> Response:
    return download(context.server.ca_certificate, "ca.pem")


@router.post("/invitations/{invitation}/cancellation")
def cancel_invitation(context: Operator, invitation: str) -> Response:
    with context.write() as books:
        contributors.cancel_invitation(books, invitation)
    return context.done("/invitations", "The invitation is cancelled.")
