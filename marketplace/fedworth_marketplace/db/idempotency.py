"""A request that moves money is carried out once, however often it is sent."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping

from sqlalchemy.orm import Session

from fedworth.errors import InputError
from fedworth_marketplace.db.records import HandledRequest
from fedworth_marketplace.errors import ConflictError
from fedworth_marketplace.market import Books


def once(
    books: Books, caller_id: str, key: str, request: Mapping[str, object], act: Callable[[], str]
) -> str:
    """What `act` returned the first time that this caller sent this key.

    `request` holds the `kind` of operation and all that was asked, so a key serves no other.
    The key is stored in the same transaction as the act, so a refused request doesn't use it up.
    """
    fingerprint = hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()
    handled = _handled(books.session, caller_id, key)
    if handled is None:
        handled = HandledRequest(
            principal_id=caller_id, idempotency_key=key, fingerprint=fingerprint, outcome=act()
        )
        books.session.add(handled)
    elif handled.fingerprint != fingerprint:
        # The same words are another request once a pool's default has changed.
        made = f"entry {handled.outcome}" if handled.outcome.isdecimal() else handled.outcome
        raise ConflictError(
            f"The idempotency key {key!r} was already used for a different request, which made "
            f"{made}. Use a new key only if you want both."
        )
    return handled.outcome


def is_used(session: Session, caller_id: str, key: str) -> bool:
    return _handled(session, caller_id, key) is not None


def _handled(session: Session, caller_id: str, key: str) -> HandledRequest | None:
    if not re.fullmatch(r"[!-~]{1,255}", key):
        raise InputError("An idempotency key has 1 to 255 ASCII characters and no spaces.")
    return session.get(HandledRequest, (caller_id, key))
