"""Mending an account that was mistyped. The log names accounts by id, so it stays as it is."""

from sqlalchemy import delete, exists, select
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


def logged(session: Session, principal: Principal) -> str | None:
    """What the log holds of it that keeps it from being removed, in words."""
    if session.scalar(select(exists().where(Node.contributor_id == principal.id))):
        return "nodes"
    if session.get(Account, principal.id):
        return "deposits"
    # Its handled requests cannot be deleted. So far it can have sent only this one form.
    if session.scalar(select(exists().where(HandledRequest.principal_id == principal.id))):
        return "payment details"
    return None


def remove(books: Books, account: str) -> Principal:
    """Delete an account that is not in the log, with its key and its invitations."""
    session = books.session
    principal = _changeable(session, account)
    if logged(session, principal):
        raise ConflictError(
            f"{principal.name!r} is in the signed log, so it cannot be removed. Rename it, or "
            "revoke its keys and nodes."
        )
    for owner in (ApiKey.principal_id, Invitation.contributor_id, PaymentDetails.contributor_id):
        session.execute(delete(owner.class_).where(owner == principal.id))
    session.delete(principal)
    return principal


def _changeable(session: Session, account: str) -> Principal:
    principal = principals.named(session, account)
    if principal.role == Role.OPERATOR:
        raise ConflictError("The operator's own account can be neither renamed nor removed.")
    return principal
