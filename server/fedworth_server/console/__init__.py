"""The web console: pages rendered on the server, over the same services as the API."""

from pathlib import Path

from fastapi import Depends, FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles

from fedworth_server.console.auth import ConsoleAuth
from fedworth_server.console.dependencies import check_form, send_once
from fedworth_server.console.drafts import Drafts
from fedworth_server.console.forms import RepeatedError
from fedworth_server.console.pages import (
    accounts,
    batches,
    earnings,
    keys,
    ledger,
    login,
    new_pool,
    nodes,
    ordering,
    pools,
    valuations,
)

__all__ = ["ROUTERS", "install"]

ROUTERS = [
    part.router
    for part in (
        *(login, new_pool, pools, ordering, valuations, earnings),
        *(nodes, accounts, keys, batches, ledger),
    )
]


def install(app: FastAPI) -> ConsoleAuth:
    """Add the pages to the API's app. Its middleware needs their authentication."""
    auth = app.state.auth = ConsoleAuth(app.state.server.market, app.state.server.address)
    app.state.drafts = Drafts()
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    checks = [Depends(check_form), Depends(send_once)]
    for router in ROUTERS:
        app.include_router(router, include_in_schema=False, dependencies=checks)

    @app.exception_handler(RepeatedError)
    async def repeated(request: Request, error: RepeatedError) -> Response:
        path = error.path or auth.page_before(request)
        return auth.announce(auth.token(request), path, error.notice)

    return auth
