"""Deleting buyers' uploads when their time is up."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from fedworth_marketplace.db.records import now
from fedworth_marketplace.market import Marketplace
from fedworth_marketplace.valuations import retention

log = logging.getLogger(__name__)

SWEEP_SECONDS = 60.0


@contextmanager
def sweeping(market: Marketplace) -> Iterator[None]:
    """Delete the uploads whose time is up, at once and then every minute."""
    stop = threading.Event()

    def work() -> None:
        while not stop.is_set():
            try:
                for valuation in retention.sweep(market, now()):
                    log.info("The uploads of %s were deleted.", valuation)
            except Exception:
                log.exception("Uploads whose time is up could not be deleted.")
            stop.wait(SWEEP_SECONDS)

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
