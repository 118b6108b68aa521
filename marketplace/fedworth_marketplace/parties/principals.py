"""Who acts in the marketplace, and the keys by which they are known."""

import hashlib
import secrets
import unicodedata
from collections.abc import Collection, Sequence
from enum import StrEnum

from sqlalchemy import delete, or_, select, update
from sqlalchemy.orm import Session

from fedworth.errors import InputError
from fedworth_marketplace.db.records import ApiKey, Invitation, Node, Principal, new_id
from fedworth_marketplace.errors import (
    AuthenticationError,
    ConflictError,
    ForbiddenError,
    NotFoundError,
)

MAX_NAME_LENGTH = 100


class Role(StrEnum):
    OPERATOR = "operator"
    AUDITOR = "auditor"
    BUYER = "buyer"
    CONTRIBUTOR = "contributor"


OVERSEERS = (Role.OPERATOR, Role.AUDITOR)
"""They read what belongs to anyone."""


def clean_name(name: str) -> str:
    return clean_line(name, "A name", MAX_NAME_LENGTH)


def clean_line(text: str, what: str, longest: int) -> str:
    text = unicodedata.normalize("NFC", text.strip())
    unprintable = any(unicodedata.category(each) in ("Cc", "Cs", "Zl", "Zp") for each in text)
    if unprintable or not 0 < len(text) <= longest:
        raise InputError(
            f"{what} has 1 to {longest} characters on one line, with no control characters."
        )
    return text


def create(session: Session, role: Role, name: str) -> Principal:
    name = clean_name(name)
    check_free(session, role, name)
    principal = Principal(id=new_id(role), role=role, name=name)
    session.add(principal)
    session.flush()
    return principal


def check_free(session: Session, role: Role, name: str) -> None:
    if find(session, role, name):
        raise ConflictError(f"There is already a {role} named {name!r}. Choose another name.")


def find(session: Session, role: Role, id_or_name: str) -> Principal | None:
    wanted = clean_name(id_or_name)
    return session.scalars(
        select(Principal).where(
            Principal.role == role, or_(Principal.id == wanted, Principal.name == wanted)
        )
    ).first()


def get(session: Session, role: Role, id_or_name: str) -> Principal:
    principal = find(session, role, id_or_name)
    if principal is None:
        raise NotFoundError(f"There is no {role} {id_or_name!r}. Check its name or id.")
    return principal


def named(session: Session, id_or_name: str, *, or_operator: bool = False) -> Principal:
    """In any role. With `or_operator`, the name also stands for the operator."""
    wanted = clean_name(id_or_name)
    if known := session.get(Principal, wanted):
        return known
    matches = Principal.name == wanted
    if or_operator:
        matches |= Principal.role == Role.OPERATOR
    found = session.scalars(select(Principal).where(matches).order_by(Principal.id)).all()
    if not found:
        remedy = "Give a name or an id. The operator's money is in `fees`."
        raise NotFoundError(f"There is no account {id_or_name!r}. {remedy}")
    if len(found) > 1:
        ids = ", ".join(each.id for each in found)
        raise ConflictError(f"{id_or_name!r} names several accounts. Give one's id: {ids}.")
    return found[0]


def names(session: Session, ids: Collection[str]) -> dict[str, str]:
    query = select(Principal.id, Principal.name).where(Principal.id.in_(ids))
    return {row[0]: row[1] for row in session.execute(query)}


def page(session: Session, role: Role, after: str, limit: int) -> Sequence[Principal]:
    """By name, starting after the name `after`."""
    query = select(Principal).where(Principal.role == role, Principal.name > after)
    return session.scalars(query.order_by(Principal.name).limit(limit)).all()


def new_key() -> str:
    return "fwk_" + secrets.token_urlsafe(32)


def hash_secret(secret: str) -> str:
    # Secrets are 256 random bits, so a slow or salted hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def grant_key(session: Session, principal: Principal, key: str) -> None:
    session.add(ApiKey(sha256=hash_secret(key), principal_id=principal.id))


def issue_key(session: Session, principal_id: str, node: Node | None = None) -> str:
    """A new key, of which only the hash is kept. It replaces the one before it.

    A principal has one key of its own, and each of its nodes has one.
    """
    key, node_id = new_key(), node.id if node else None
    session.execute(
        delete(ApiKey).where(ApiKey.principal_id == principal_id, ApiKey.node_id == node_id)
    )
    session.add(ApiKey(sha256=hash_secret(key), principal_id=principal_id, node_id=node_id))
    return key


def drop_key(session: Session, key: ApiKey) -> None:
    session.delete(key)
    if key.node_id:
        # For a day, its invitation would give the node another.
        own = update(Invitation).where(Invitation.node_id == key.node_id)
        session.execute(own.values(cancelled=True))


def identify(session: Session, key: str) -> ApiKey:
    known = session.get(ApiKey, hash_secret(key))
    if known is None:
        raise AuthenticationError(
            "This marketplace does not know that API key. It may have been replaced or revoked: "
            "ask the operator for another."
        )
    return known


def authorise(key: ApiKey, *roles: Role, nodes: bool = True) -> Principal:
    """The key's owner, who must have one of `roles`. Without `nodes`, a node's key won't do."""
    if key.principal.role not in roles:
        raise ForbiddenError(
            f"This needs a key with the role {' or '.join(roles)}; yours has {key.principal.role}."
        )
    if key.node_id and not nodes:
        raise ForbiddenError(
            "This needs the contributor's own key, and yours is a node's. Ask the operator for one."
        )
    return key.principal
