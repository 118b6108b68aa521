"""Who is signed in to the console. Only the hash of a session's token is kept."""

from datetime import timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from fedworth_marketplace.db.records import ApiKey, SignIn, now
from fedworth_marketplace.market import Books
from fedworth_marketplace.parties.principals import hash_secret

LIFETIME = timedelta(hours=12)
MAX_PER_KEY = 20


def begin(books: Books, token: str, key: ApiKey) -> None:
    """The key's oldest session makes room for this one."""
    own = select(SignIn.sha256).where(SignIn.key_id == key.id).order_by(SignIn.ends_at.desc())
    surplus = SignIn.sha256.in_(own.offset(MAX_PER_KEY - 1))
    books.session.execute(delete(SignIn).where(surplus | (SignIn.ends_at <= now())))
    books.session.add(SignIn(sha256=hash_secret(token), key_id=key.id, ends_at=now() + LIFETIME))


def key_of(session: Session, token: str) -> ApiKey | None:
    """None once the session has ended, or its key was revoked or replaced."""
    query = select(ApiKey).join(SignIn, SignIn.key_id == ApiKey.id)
    return session.scalar(query.where(SignIn.sha256 == hash_secret(token), SignIn.ends_at > now()))


def end(books: Books, token: str) -> None:
    books.session.execute(delete(SignIn).where(SignIn.sha256 == hash_secret(token)))
