"""API keys. Only a new key's own answer ever holds it."""

from fastapi import APIRouter

from fedworth.api import Page
from fedworth.api.accounts import ApiKey, NewKey
from fedworth_marketplace.db import records
from fedworth_marketplace.parties import keys
from fedworth_server.api.dependencies import Body, Key, Operator, Server, examples
from fedworth_server.api.paging import PAGE_SIZE, After, Limit, page_of

router = APIRouter(tags=["keys"])


class KeyRequest(Body):
    """`account` is a name or an id, which only the operator gives. By default, the caller's."""

    account: str | None = None

    model_config = examples({}, {"account": "Acme"})


class AccountRequest(Body):
    name: str

    model_config = examples({"name": "Acme"})


@router.post("/auditors", status_code=201)
def create_auditor(server: Server, _: Operator, request: AccountRequest) -> NewKey:
    """The operator creates an auditor, who reads the books and changes nothing."""
    with server.market.write() as books:
        auditor, key = keys.create_auditor(books, request.name)
    return NewKey(auditor.id, auditor.name, key)


@router.get("/keys")
def list_keys(
    server: Server, used: Key, after: After = "", limit: Limit = PAGE_SIZE
) -> Page[ApiKey]:
    """The caller's own. The operator and auditors see all."""
    with server.market.read() as session:
        found = [_key(each) for each in keys.page(session, used, after, limit + 1)]
    return page_of(found, limit, lambda each: each.id)


@router.post("/keys", status_code=201)
def replace_key(server: Server, used: Key, request: KeyRequest) -> NewKey:
    """The account's key before this one dies. Its nodes keep theirs."""
    with server.market.write() as books:
        owner, key = keys.replace(books, used, request.account)
    return NewKey(owner.id, owner.name, key)


@router.delete("/keys/{key}")
def revoke_key(server: Server, used: Key, key: str) -> ApiKey:
    """By its id. The operator revokes anyone's, and others their own."""
    with server.market.write() as books:
        return _key(keys.revoke(books, used, key))


def _key(key: records.ApiKey) -> ApiKey:
    owner = key.principal
    return ApiKey(key.id, owner.id, owner.name, owner.role, key.node_id, key.created_at)
