"""A form is carried out once, however often it is sent, and the page after it says what it did."""

import asyncio
import hashlib
import json
import secrets
import threading
import time
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from starlette.datastructures import FormData

from fedworth_marketplace.db.records import HandledRequest
from fedworth_marketplace.market import Books

ItemT = TypeVar("ItemT")

KEPT_SECONDS = 600
MAX_KEPT = 10_000


@dataclass(frozen=True)
class Notice:
    """What a form did or, unless `done`, did not do. A `secret` is never written to the disk."""

    text: str
    secret: str | None = None
    done: bool = True


class RepeatedError(Exception):
    """The form was carried out before. `path` is where it then led, if that is still known."""

    def __init__(self, path: str | None, notice: Notice) -> None:
        self.path, self.notice = path, notice


@dataclass
class Submission:
    """A form as it was filled in. A second click waits at the `lock` for the first's `outcome`."""

    fingerprint: str
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    outcome: tuple[str, Notice] | None = None

    def record(self, books: Books, caller_id: str) -> None:
        """In the form's own transaction, so that a refusal leaves no trace and a restart no gap."""
        key = f"form {self.fingerprint}"
        if books.session.get(HandledRequest, (caller_id, key)):
            said = "That form was already sent and carried out, so it was not done again."
            raise RepeatedError(None, Notice(said))
        books.session.add(
            HandledRequest(principal_id=caller_id, idempotency_key=key, fingerprint="", outcome="")
        )


class Forms:
    """Recent submissions and notices. Each belongs to the browser with that session token."""

    def __init__(self) -> None:
        self._submissions, self._notices = _Recent[Submission](), _Recent[Notice]()

    def submission(self, token: str, path: str, form: FormData) -> Submission:
        """The same for each sending of one page's form with the same input."""
        texts = [(name, text) for name, text in form.multi_items() if isinstance(text, str)]
        fingerprint = hashlib.sha256(json.dumps([path, texts]).encode()).hexdigest()
        return self._submissions.keep(token, fingerprint, Submission(fingerprint))

    def post(self, token: str, notice: Notice) -> str:
        """The id by which one page can take it, so that neither another tab nor the page that an
        earlier click asked for gets there first."""
        self._notices.keep(token, notice_id := secrets.token_hex(4), notice)
        return notice_id

    def take(self, token: str, notice_id: str) -> Notice | None:
        return self._notices.pop(token, notice_id)


class _Recent(Generic[ItemT]):
    def __init__(self) -> None:
        self._items = OrderedDict[tuple[str, str], tuple[float, ItemT]]()
        # One request would drop old items while another adds its own.
        self._lock = threading.Lock()

    def keep(self, token: str, name: str, item: ItemT) -> ItemT:
        """The item that is kept under this name, which is the given one if there was none."""
        with self._lock:
            items, now = self._items, time.monotonic()
            while items and (len(items) >= MAX_KEPT or next(iter(items.values()))[0] < now):
                items.popitem(last=False)
            return items.setdefault((token, name), (now + KEPT_SECONDS, item))[1]

    def pop(self, token: str, name: str) -> ItemT | None:
        with self._lock:
            return self._items.pop((token, name), (0, None))[1]
