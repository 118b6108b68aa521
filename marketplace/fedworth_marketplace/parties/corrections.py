"""Mending an account that was mistyped. The log names accounts by id, so it stays as it is."""

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from fedworth_marketplace.db.records import (
    Account,
    ApiKey,
    HandledRequest,
    Invitation,
    Node,
    PaymentDetails,
    Principal,
)
from fedworth_marketplace.errors import ConflictError
from fedworth_marketplace.market import Books
from fedworth_marketplace.parties import principals
from fedworth_marketplace.parties.principals import Role


def rename(books: Books, account: str, name: str) -> Principal:
    principal, name = _changeable(books.session, account), principals.clean_name(name)
    if name != principal.name:
        principals.check_free(books.session, Role(principal.role), name)
        principal.name = name
    return principal


def is_logged(session: Session, principal: Principal) -> bool:
    """A buyer is in the log from its first deposit on, and a contributor from its first node."""
    node = session.scalar(select(Node.id).where(Node.contributor_id == principal.id).limit(1))
    return bool(node or session.get(Account, principal.id))


def remove(books: Books, account: str) -> Principal:
    """Delete an account that is not in the log, with its key and its invitations."""
    session = books.session
    principal = _changeable(session, account)
    if is_logged(session, principal):
        raise ConflictError(
            f"{principal.name!r} is in the signed log, so it cannot be removed. Rename it, or "
            "revoke its keys and nodes."
        )
    for owner in (
        ApiKey.principal_id,
        HandledRequest.principal_id,
        Invitation.contributor_id,
        PaymentDetails.contributor_id,
    ):
        session.execute(delete(owner.class_).where(owner == principal.id))
    session.delete(principal)
    return principal


def _changeable(session: Session, account: str) -> Principal:
    principal = principals.named(session, account)
    if principal.role == Role.OPERATOR:
        raise ConflictError("The operator's own account can be neither renamed nor removed.")
    return principal
