"""Signing in and out, and each role's first page."""

import secrets
from http import HTTPStatus

from fastapi import APIRouter, Request, Response

from fedworth_marketplace.errors import AuthenticationError
from fedworth_marketplace.ledger import log
from fedworth_marketplace.parties import principals, sessions
from fedworth_marketplace.parties.principals import Role
from fedworth_marketplace.valuations import orders
from fedworth_server.api.dependencies import Server
from fedworth_server.console import queries
from fedworth_server.console.auth import SIGN_IN, SIGN_OUT, ConsoleAuth, own_page
from fedworth_server.console.dependencies import Anyone, Text
from fedworth_server.console.forms import Notice
from fedworth_server.console.pages.valuations import rows_of

router = APIRouter()

_LATEST = 8
_FIRST_PAGES: dict[str, str] = {Role.BUYER: "/pools", Role.CONTRIBUTOR: "/earnings"}
_UNDONE = Notice(
    "Your session had ended, so the form that you sent was not carried out. Send it again.",
    done=False,
)


@router.get(SIGN_IN)
def show_sign_in(request: Request, to: str = "/", undone: str = "") -> Response:
    auth: ConsoleAuth = request.app.state.auth
    token = auth.token(request)
    given = token or _new_token()
    page = auth.page(request, "sign_in", csrf=auth.csrf(given), to=to, undone=undone)
    return page if token else auth.set_cookie(given, page)


@router.post(SIGN_IN)
def sign_in(
    request: Request, server: Server, key: Text = "", to: Text = "/", undone: Text = ""
) -> Response:
    auth: ConsoleAuth = request.app.state.auth
    try:
        with server.market.read() as session:
            known = principals.identify(session, key.strip())
    except AuthenticationError as error:
        again = {"refusal": str(error), "to": to, "undone": undone}
        return auth.page(request, "sign_in", HTTPStatus.FORBIDDEN, **again)
    # A new token, so that one which someone else planted or saw beforehand is worth nothing.
    token = _new_token()
    with server.market.write() as books:
        sessions.end(books, auth.token(request))
        sessions.begin(books, token, known)
    path, _, query = to.partition("?")
    page = own_page(path, query)
    return auth.set_cookie(
        token, auth.announce(token, page, _UNDONE) if undone else auth.redirect(page)
    )


@router.post(SIGN_OUT)
def sign_out(context: Anyone) -> Response:
    with context.server.market.write() as books:
        sessions.end(books, context.auth.token(context.request))
    return context.auth.set_cookie(_new_token(), context.auth.redirect(SIGN_IN))


@router.get("/")
def show_overview(context: Anyone) -> Response:
    if first := _FIRST_PAGES.get(context.caller.role):
        query = context.request.url.query
        return context.auth.redirect(f"{first}?{query}" if query else first)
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


def _new_token() -> str:
    return secrets.token_urlsafe(32)
