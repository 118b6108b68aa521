"""Whether the database has room to grow."""

import shutil
import time

from fedworth_marketplace.market import Marketplace

LEAST_FREE_BYTES = 16 * 2**20
REMEMBERED_SECONDS = 60
"""A server that is not ready gets no requests, so no later write would show that there is room."""


def is_full(market: Marketplace) -> bool:
    """Of PostgreSQL's disk, and of a quota, only a failed write tells."""
    if time.monotonic() - market.last_full < REMEMBERED_SECONDS:
        return True
    file = market.engine.url.database if market.engine.dialect.name == "sqlite" else None
    return file is not None and shutil.disk_usage(file).free < LEAST_FREE_BYTES
