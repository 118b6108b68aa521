"""Who may see, replace and revoke API keys. Each function takes the key that the caller used."""

from collections.abc import Sequence

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from fedworth_marketplace.db.records import ApiKey, Node, Principal
from fedworth_marketplace.errors import (
    AuthenticationError,
    ConflictError,
    ForbiddenError,
    NotFoundError,
)
from fedworth_marketplace.market import Books
from fedworth_marketplace.parties import principals
from fedworth_marketplace.parties.principals import OVERSEERS, Role


def create_auditor(books: Books, name: str) -> tuple[Principal, str]:
    """A new auditor and its API key. Only the key's hash is kept."""
    auditor = principals.create(books.session, Role.AUDITOR, name)
    return auditor, principals.issue_key(books.session, auditor.id)


def page(session: Session, used: ApiKey, after: str, limit: int) -> Sequence[ApiKey]:
    """By id, starting after the id `after`. A contributor's include its nodes'."""
    caller = _owner(session, used)
    query = select(ApiKey).where(ApiKey.id > after).order_by(ApiKey.id).limit(limit)
    if caller.role not in OVERSEERS:
        query = query.where(ApiKey.principal_id == caller.id)
    return session.scalars(query).all()


def replace(books: Books, used: ApiKey, account: str | None) -> tuple[Principal, str]:
    """A new key for the caller or, from the operator, for anyone. The one before it dies."""
    owner = caller = _owner(books.session, used)
    if account is not None and account != caller.id:
        if caller.role != Role.OPERATOR:
            raise ForbiddenError("Only the operator names an account. Leave it out for your own.")
        owner = principals.named(books.session, account)
    return owner, principals.issue_key(books.session, owner.id)


def revoke(books: Books, used: ApiKey, key_id: str) -> ApiKey:
    session, caller = books.session, _owner(books.session, used)
    key = session.scalar(select(ApiKey).where(ApiKey.id == key_id))
    if key is None or (caller.role != Role.OPERATOR and key.principal_id != caller.id):
        raise NotFoundError(f"You have no key with the id {key_id!r}. List them to see the ids.")
    if key.principal.role == Role.OPERATOR:
        raise ConflictError("Nobody could run the marketplace without this key. Rotate it instead.")
    if key.node_id and not session.get_one(Node, key.node_id).left:
        raise ConflictError(
            f"{key.node_id} cannot work without this key. Revoke or withdraw the node first."
        )
    principals.drop_key(session, key)
    return key


def reset_operator(session: Session, key: str) -> None:
    """For whoever can write to the database: `key` becomes the operator's only one."""
    operator = session.scalars(select(Principal).where(Principal.role == Role.OPERATOR)).one()
    session.execute(delete(ApiKey).where(ApiKey.principal_id == operator.id))
    principals.grant_key(session, operator, key)


def _owner(session: Session, used: ApiKey) -> Principal:
    # A stolen key that was checked just before its revocation must not yield a successor.
    if session.get(ApiKey, used.sha256) is None:
        raise AuthenticationError("That API key has just been replaced or revoked.")
    return principals.authorise(used, *Role, nodes=False)
