"""Who has a key, and the operator's form to revoke one."""

from fastapi import APIRouter, Response

from fedworth_marketplace.parties import keys
from fedworth_server.api.paging import page_of
from fedworth_server.console import queries
from fedworth_server.console.dependencies import PAGE_SIZE, Operator, Overseer, corrected_on

router = APIRouter()


@router.get("/keys")
def list_keys(context: Overseer, after: str = "") -> Response:
    with context.read() as session:
        found = queries.keys(session, after, PAGE_SIZE + 1)
        return context.page("keys", page=page_of(found, PAGE_SIZE, lambda row: row[0].id))


@router.post("/keys/{key}/revocation")
@corrected_on(lambda context, key: list_keys(context))
def revoke_key(context: Operator, key: str) -> Response:
    with context.write() as books:
        revoked = keys.revoke(books, context.key, key)
        whose = " of ".join(filter(None, (revoked.node_id, revoked.principal.name)))
    return context.done("/keys", f"The key of {whose} no longer works.")
