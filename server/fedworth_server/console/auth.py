"""A browser's session cookie, its forms' CSRF token, and the security headers of every page."""

import hmac
import re
from http import HTTPStatus
from urllib.parse import parse_qsl, urlencode, urlsplit

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from starlette.routing import Match

from fedworth_marketplace.db.records import ApiKey
from fedworth_marketplace.market import Marketplace
from fedworth_marketplace.parties import sessions
from fedworth_server.api.problems import Problem
from fedworth_server.console.forms import Forms, Notice
from fedworth_server.console.rendering import environment

SIGN_IN, SIGN_OUT = "/sign-in", "/sign-out"

_API = ("/healthz", "/readyz", "/metrics", "/openapi.json", "/v1")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'self'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
}


class ConsoleAuth:
    """The cookie holds a random token, which says nothing of the key."""

    def __init__(self, market: Marketplace, address: str) -> None:
        url = urlsplit(address)
        self.forms, self._market, self._root = Forms(), market, url.path
        self._secure = url.scheme == "https"
        # A host's ports share their cookies. With the prefix, no sibling domain can set this one.
        self._cookie = f"{'__Host-' * self._secure}fedworth-{url.port or 443}"
        self._templates = environment(market.currency, self._root)

    def serves(self, path: str) -> bool:
        return path not in _API and not path.startswith("/v1/")

    def token(self, request: Request) -> str:
        return request.cookies.get(self._cookie, "")

    def set_cookie(self, token: str, response: Response) -> Response:
        response.set_cookie(self._cookie, token, secure=self._secure, httponly=True, samesite="lax")
        return response

    def identify(self, request: Request) -> ApiKey | None:
        if not (token := self.token(request)):
            return None
        with self._market.read() as session:
            return sessions.key_of(session, token)

    def csrf(self, token: str) -> str:
        """The CSRF token for the forms of the browser that has this session token.

        No other site can read the cookie, so this needs no secret that a restart would lose.
        """
        return hmac.digest(token.encode(), b"csrf", "sha256").hex()

    def page(self, request: Request, name: str, status: int = 200, /, **values: object) -> Response:
        frame = {
            "key": getattr(request.state, "key", None),
            "path": request.scope["path"],
            "csrf": self.csrf(self.token(request)),
            "notice": self.forms.take(self.token(request), request.query_params.get("notice", "")),
            "refusal": None,
            "typed": {},
        }
        html = self._templates.get_template(f"{name}.html").render(frame | values)
        # JSON can carry text that UTF-8 cannot, and a refusal may quote it.
        return HTMLResponse(html.encode(errors="replace"), status, _HEADERS)

    def redirect(self, path: str) -> Response:
        return RedirectResponse(self._root + path, HTTPStatus.SEE_OTHER)

    def announce(self, token: str, path: str, notice: Notice) -> Response:
        """Redirect to a page that shows the notice, so that reloading it repeats nothing."""
        notice_id = self.forms.post(token, notice)
        return self.redirect(f"{path}{'&' if '?' in path else '?'}notice={notice_id}")

    def page_before(self, request: Request) -> str:
        """The page whose form was sent, if the browser says, and if a link can lead back to it."""
        url = urlsplit(request.headers.get("referer", ""))
        path = url.path.removeprefix(self._root)
        link = {"type": "http", "method": "GET", "path": path, "root_path": "", "headers": []}
        if any(route.matches(link)[0] == Match.FULL for route in request.app.routes):
            return own_page(path, url.query)
        return "/"

    def explain(self, request: Request, problem: Problem) -> Response:
        path, signed_out = request.scope["path"], getattr(request.state, "key", None) is None
        # An upload whose session has ended is too large for someone without a key.
        if path != SIGN_IN and (problem.status == 401 or (signed_out and problem.status == 413)):
            if request.method == "POST" and path != SIGN_OUT:
                query = {"to": self.page_before(request), "undone": "yes"}
            elif request.method == "GET" and path != "/":
                query = {"to": own_page(path, request.url.query)}
            else:
                return self.redirect(SIGN_IN)
            return self.redirect(f"{SIGN_IN}?{urlencode(query)}")
        unrouted = problem.status == 405 or "route" not in request.scope
        return self.page(request, "problem", problem.status, problem=problem, unrouted=unrouted)


def own_page(path: str, query: str) -> str:
    """An address that is safe to redirect to: this one if it is the console's, or else `/`."""
    if not re.fullmatch(r"(/[\w-][\w.-]*)+", path, re.ASCII):
        return "/"
    kept = urlencode([(name, text) for name, text in parse_qsl(query) if name != "notice"])
    return f"{path}?{kept}" if kept else path
