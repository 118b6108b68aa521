"""The HTTP API. An endpoint opens one transaction, calls the marketplace, and shapes the answer."""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from anyio import CapacityLimiter
from fastapi import FastAPI

from fedworth import __version__
from fedworth_server import console
from fedworth_server.api import (
    accounts,
    health,
    keys,
    log,
    money,
    nodes,
    payments,
    pools,
    problems,
    rows,
    transcripts,
    valuations,
)
from fedworth_server.api.dependencies import ServerState
from fedworth_server.api.middleware import AdmissionMiddleware
from fedworth_server.api.observing import Observer
from fedworth_server.api.openapi import App
from fedworth_server.api.parameters import UnknownParameters
from fedworth_server.config.limits import Limits
from fedworth_server.home.folder import Home
from fedworth_server.observability.metrics import Metrics
from fedworth_server.orders.service import OrderService
from fedworth_server.orders.turns import Turns

if TYPE_CHECKING:
    from fedworth_server.jobs.coordinator import Statistics

__all__ = ["create_app"]

_MAX_SLOW_THREADS = 2
"""Each competes with requests for the interpreter."""


def create_app(
    home: Home,
    *,
    address: str,
    fleet_address: str,
    online: Callable[[], Collection[str]],
    wake: Callable[[], None],
    statistics: Callable[[], "Statistics"],
    limits: Limits,
) -> FastAPI:
    """The API of a home's marketplace.

    `address` is the URL at which others reach it, and `fleet_address` the `host:port` that nodes
    dial. `online` gives the PEM public keys of the connected nodes. `wake` is called when a job
    has been queued or cancelled. All three functions are called from worker threads.
    """
    app = App(
        title="fedworth",
        version=__version__,
        # These pages load scripts from other hosts.
        docs_url=None,
        redoc_url=None,
        # Behind a proxy, a redirect would lead to plain HTTP.
        redirect_slashes=False,
        responses=problems.RESPONSES,
    )
    metrics = Metrics(home.market, online, statistics)
    app.state.server = ServerState(
        market=home.market,
        address=address.rstrip("/"),
        fleet_address=fleet_address,
        ca_certificate=home.ca_file.read_text(),
        online=online,
        orders=OrderService(home.market, limits, online, wake),
        statistics=statistics,
        limits=limits,
        metrics=metrics,
        slow_threads=CapacityLimiter(_MAX_SLOW_THREADS),
        turns=Turns(),
    )
    problems.install(app)
    # The last is outermost.
    app.add_middleware(UnknownParameters)
    app.add_middleware(
        AdmissionMiddleware, market=home.market, limits=limits, console=console.install(app)
    )
    app.add_middleware(Observer, metrics=metrics)
    app.include_router(health.router)
    for domain in (
        accounts,
        keys,
        money,
        payments,
        pools,
        nodes,
        valuations,
        rows,
        transcripts,
        log,
    ):
        app.include_router(domain.router, prefix="/v1")
    return app
