"""Signing in and out, and each role's first page."""

import re
from http import HTTPStatus

from fastapi import APIRouter, Request, Response

from fedworth_marketplace.errors import AuthenticationError
from fedworth_marketplace.ledger import log
from fedworth_marketplace.parties import principals
from fedworth_marketplace.parties.principals import Role
from fedworth_marketplace.valuations import orders
from fedworth_server.api.dependencies import Server
from fedworth_server.console import queries
from fedworth_server.console.auth import SIGN_IN, ConsoleAuth
from fedworth_server.console.dependencies import Anyone, Text
from fedworth_server.console.pages.valuations import rows_of
from fedworth_server.console.sessions import new_token

router = APIRouter()

_LATEST = 8


@router.get(SIGN_IN)
def show_sign_in(request: Request, to: str = "/") -> Response:
    auth: ConsoleAuth = request.app.state.auth
    token = auth.token(request)
    given = token or new_token()
    page = auth.page(request, "sign_in", csrf=auth.csrf(given), to=to)
    return page if token else auth.set_cookie(given, page)


@router.post(SIGN_IN)
def sign_in(request: Request, server: Server, key: Text = "", to: Text = "/") -> Response:
    auth: ConsoleAuth = request.app.state.auth
    try:
        with server.market.read() as session:
            known = principals.identify(session, key.strip())
    except AuthenticationError as error:
        return auth.page(request, "sign_in", HTTPStatus.FORBIDDEN, refusal=str(error), to=to)
    # A new token, so that one which someone else planted or saw beforehand is worth nothing.
    auth.sessions.close(auth.token(request))
    is_own_page = re.fullmatch(r"(/[\w-][\w.-]*)+", to, re.ASCII)
    return auth.set_cookie(
        auth.sessions.open(known.sha256), auth.redirect(to if is_own_page else "/")
    )


@router.post("/sign-out")
def sign_out(context: Anyone) -> Response:
    context.auth.sessions.close(context.auth.token(context.request))
    return context.auth.set_cookie(new_token(), context.auth.redirect(SIGN_IN))


@router.get("/")
def show_overview(context: Anyone) -> Response:
    if context.caller.role == Role.BUYER:
        return context.auth.redirect("/pools")
    if context.caller.role == Role.CONTRIBUTOR:
        return context.auth.redirect("/earnings")
    online = context.server.online()
    with context.read() as session:
        return context.page(
            "overview",
            held=queries.holdings(session),
            states=orders.count_by_state(session),
            nodes=[key in online for key in queries.node_keys(session)],
            entries=log.latest_checkpoint(session).size,
            rows=rows_of(session, orders.page(session, context.caller, "", _LATEST)),
        )
