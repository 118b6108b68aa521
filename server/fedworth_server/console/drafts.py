"""Orders that are quoted and not yet paid for, so that a buyer uploads its files only once."""

import secrets
import tempfile
import threading
import weakref
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from fedworth.api.valuations import Quote
from fedworth_marketplace.errors import NotFoundError
from fedworth_marketplace.valuations.orders import Order

KEPT_MINUTES = 30
MAX_PER_BUYER = 3


class Draft:
    """The order's files are kept in an unnamed temporary file, which no crash can leave behind."""

    def __init__(self, buyer_id: str, order: Order, quote: Quote) -> None:
        self.id, self.buyer_id, self.quote = f"quote_{secrets.token_hex(16)}", buyer_id, quote
        files = {name: each for name, each in vars(order).items() if isinstance(each, bytes)}
        self.order = _with_files(order, dict.fromkeys(files, b""))
        self.valuation_id: str | None = None
        self._sizes = {name: len(content) for name, content in files.items()}
        self._files, self._lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._files.close)
        self._files.writelines(files.values())

    def confirm(self, place: Callable[[Order], str]) -> str:
        """Place the order, unless that was already done, and return its valuation's id."""
        # The second click of a double click would read files that the first is closing.
        with self._lock:
            if self.valuation_id is None:
                self._files.seek(0)
                files = {name: self._files.read(size) for name, size in self._sizes.items()}
                self.valuation_id = place(_with_files(self.order, files))
                self._files.close()
            return self.valuation_id


class Drafts:
    """Every buyer's drafts. Only the event loop's thread changes them, so they need no lock."""

    def __init__(self) -> None:
        self._by_id: dict[str, Draft] = {}

    def add(self, draft: Draft) -> None:
        own = [each for each in self._by_id.values() if each.buyer_id == draft.buyer_id]
        if len(own) >= MAX_PER_BUYER:
            self.discard(own[0].id)
        self._by_id[draft.id] = draft

    def get(self, buyer_id: str, draft_id: str) -> Draft:
        draft = self._by_id.get(draft_id)
        if draft is None or draft.buyer_id != buyer_id:
            raise NotFoundError(
                f"You have no such quote. Your last {MAX_PER_BUYER} are kept for {KEPT_MINUTES} "
                "minutes. If you confirmed it, it is among your valuations. If not, get another."
            )
        return draft

    def discard(self, draft_id: str) -> None:
        self._by_id.pop(draft_id, None)


def _with_files(order: Order, files: dict[str, Any]) -> Order:
    return replace(order, **files)
