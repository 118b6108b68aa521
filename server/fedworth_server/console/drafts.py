"""Order forms that were sent and not yet paid for, so that a buyer enters everything only once."""

import secrets
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from fedworth.api.valuations import Quote
from fedworth_marketplace.errors import NotFoundError
from fedworth_server.orders.reading import OrderRequest
from fedworth_server.orders.uploads import Upload

KEPT_MINUTES = 30
MAX_PER_BUYER = 3


@dataclass
class Draft:
    """`entries` are the form's, without its files. A form that was refused has no quote."""

    buyer_id: str
    entries: Mapping[str, object]
    files: Mapping[str, Upload]
    request: OrderRequest | None = None
    """Without the files, which go once the order is placed."""
    quote: Quote | None = None
    valuation_id: str | None = None
    id: str = field(default_factory=lambda: f"quote_{secrets.token_hex(16)}")
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def confirm(self, place: Callable[[OrderRequest], str]) -> str:
        """Place the order, unless that was already done, and return its valuation's id."""
        assert self.request is not None
        # The second click of a double click would find the files gone.
        with self._lock:
            if self.valuation_id is None:
                self.valuation_id = place(replace(self.request, files=self.files))
                self.files = {}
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

    def find(self, buyer_id: str, draft_id: str) -> Draft | None:
        draft = self._by_id.get(draft_id)
        return draft if draft and draft.buyer_id == buyer_id else None

    def quoted(self, buyer_id: str, draft_id: str) -> Draft:
        draft = self.find(buyer_id, draft_id)
        if draft is None or draft.quote is None:
            raise NotFoundError(
                f"You have no such quote. Your last {MAX_PER_BUYER} are kept for {KEPT_MINUTES} "
                "minutes. If you confirmed it, it is among your valuations. If not, get another."
            )
        return draft

    def discard(self, draft_id: str) -> None:
        self._by_id.pop(draft_id, None)
