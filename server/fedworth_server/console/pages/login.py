"""Signing in and out, and each role's first page."""

import re
from http import HTTPStatus

from fastapi import APIRouter, Request, Response

from fedworth_marketplace.errors import AuthenticationError
from fedworth_marketplace.ledger import log
from fedworth_marketplace.parties import principals
from fedworth_marketplace.parties.principals import Role
from fedworth_marketplace.valuations import orders
from fedworth_server.api.dependencies import Served
from fedworth_server.console import queries
from fedworth_server.console.auth import SIGN_IN, Door
from fedworth_server.console.dependencies import Anyone, Text
from fedworth_server.console.pages.valuations import rows_of
from fedworth_server.console.sessions import new_token

router = APIRouter()

_LATEST = 8


@router.get(SIGN_IN)
def show_sign_in(request: Request, to: str = "/") -> Response:
    door: Door = request.app.state.door
    token = door.token(request)
    given = token or new_token()
    page = door.page(request, "sign_in", csrf=door.csrf(given), to=to)
    return page if token else door.hand_over(given, page)


@router.post(SIGN_IN)
def sign_in(request: Request, served: Served, key: Text = "", to: Text = "/") -> Response:
    door: Door = request.app.state.door
    try:
        with served.market.read() as session:
            known = principals.identify(session, key.strip())
    except AuthenticationError as error:
        return door.page(request, "sign_in", HTTPStatus.FORBIDDEN, refusal=str(error), to=to)
    # A new token, so that one which someone else planted or saw beforehand is worth nothing.
    door.sessions.close(door.token(request))
    is_own_page = re.fullmatch(r"(/[\w-][\w.-]*)+", to, re.ASCII)
    return door.hand_over(
        door.sessions.open(known.sha256), door.redirect(to if is_own_page else "/")
    )


@router.post("/sign-out")
def sign_out(visit: Anyone) -> Response:
    visit.door.sessions.close(visit.door.token(visit.request))
    return visit.door.hand_over(new_token(), visit.door.redirect(SIGN_IN))


@router.get("/")
def show_overview(visit: Anyone) -> Response:
    if visit.caller.role == Role.BUYER:
        return visit.door.redirect("/pools")
    if visit.caller.role == Role.CONTRIBUTOR:
        return visit.door.redirect("/earnings")
    online = visit.served.online()
    with visit.read() as session:
        return visit.page(
            "overview",
            held=queries.holdings(session),
            states=orders.count_by_state(session),
            nodes=[key in online for key in queries.node_keys(session)],
            entries=log.latest_checkpoint(session).size,
            rows=rows_of(session, orders.page(session, visit.caller, "", _LATEST)),
        )
