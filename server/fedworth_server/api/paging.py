"""Lists come a page at a time. A cursor names the last item, so new items shift no page."""

from collections.abc import Callable, Sequence
from typing import Annotated

from fastapi import Query

from fedworth.api import ItemT, Page

PAGE_SIZE = 100

After = Annotated[str, Query(description="The `next` of the page before.")]
Limit = Annotated[int, Query(ge=1, le=500)]


def page_of(items: Sequence[ItemT], limit: int, cursor: Callable[[ItemT], str]) -> Page[ItemT]:
    """A page of `limit` items. Fetch one more than that, to tell whether another page follows."""
    more = len(items) > limit
    return Page(items=list(items[:limit]), next=cursor(items[limit - 1]) if more else None)
