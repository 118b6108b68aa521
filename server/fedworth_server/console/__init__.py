"""The web console: pages rendered on the server, over the same services as the API."""

from pathlib import Path

from fastapi import Depends, FastAPI
from fastapi.staticfiles import StaticFiles

from fedworth_server.console.auth import ConsoleAuth
from fedworth_server.console.dependencies import check_form
from fedworth_server.console.drafts import Drafts
from fedworth_server.console.pages import (
    accounts,
    batches,
    earnings,
    ledger,
    login,
    nodes,
    ordering,
    pools,
    valuations,
)

__all__ = ["ROUTERS", "install"]

ROUTERS = [
    part.router
    for part in (login, pools, ordering, valuations, earnings, nodes, accounts, batches, ledger)
]


def install(app: FastAPI) -> ConsoleAuth:
    """Add the pages to the API's app. Its middleware needs their authentication."""
    auth = app.state.auth = ConsoleAuth(app.state.server.market, app.state.server.address)
    app.state.drafts = Drafts()
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    for router in ROUTERS:
        app.include_router(router, include_in_schema=False, dependencies=[Depends(check_form)])
    return auth
