"""Who is signed in. Sessions are held in memory, so a restart signs everyone out."""

import secrets
import threading
import time
from dataclasses import dataclass

LIFETIME_SECONDS = 12 * 3600
MAX_PER_KEY = 20


@dataclass(frozen=True)
class Notice:
    """What a form did, for the page after it. A `secret` is shown there and never again."""

    text: str
    secret: str | None = None


@dataclass
class Session:
    key_sha256: str
    ends: float
    notice: Notice | None = None


def new_token() -> str:
    return secrets.token_urlsafe(32)


class Sessions:
    def __init__(self) -> None:
        self._by_token: dict[str, Session] = {}
        # Two sign-ins at once would change the table while the other one sweeps it.
        self._lock = threading.Lock()

    def open(self, key_sha256: str) -> str:
        """The new session's token. A key's oldest session makes room for it."""
        token, now = new_token(), time.monotonic()
        with self._lock:
            kept = {name: each for name, each in self._by_token.items() if each.ends > now}
            own = [name for name, each in kept.items() if each.key_sha256 == key_sha256]
            if len(own) >= MAX_PER_KEY:
                del kept[own[0]]
            self._by_token = kept | {token: Session(key_sha256, now + LIFETIME_SECONDS)}
        return token

    def find(self, token: str) -> Session | None:
        session = self._by_token.get(token)
        return session if session and session.ends > time.monotonic() else None

    def close(self, token: str) -> None:
        with self._lock:
            self._by_token.pop(token, None)
