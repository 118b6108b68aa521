"""A browser's session cookie, its forms' CSRF token, and the security headers of every page."""

import hmac
import secrets
from http import HTTPStatus
from urllib.parse import urlencode, urlsplit

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from fedworth_marketplace.db.records import ApiKey
from fedworth_marketplace.market import Marketplace
from fedworth_server.api.problems import Problem
from fedworth_server.console.rendering import environment
from fedworth_server.console.sessions import Sessions

SIGN_IN = "/sign-in"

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
        self.sessions, self._market, self._root = Sessions(), market, url.path
        self._secure, self._secret = url.scheme == "https", secrets.token_bytes(32)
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
        """The key is looked up each time, so its sessions end when it is revoked or replaced."""
        signed_in = self.sessions.find(self.token(request))
        if signed_in is None:
            return None
        with self._market.read() as session:
            return session.get(ApiKey, signed_in.key_sha256)

    def csrf(self, token: str) -> str:
        """The CSRF token for the forms of the browser that has this session token."""
        return hmac.digest(self._secret, token.encode(), "sha256").hex()

    def page(self, request: Request, name: str, status: int = 200, /, **values: object) -> Response:
        frame = {
            "key": getattr(request.state, "key", None),
            "path": request.scope["path"],
            "csrf": self.csrf(self.token(request)),
            "notice": None,
            "refusal": None,
            "typed": {},
        }
        html = self._templates.get_template(f"{name}.html").render(frame | values)
        # JSON can carry text that UTF-8 cannot, and a refusal may quote it.
        return HTMLResponse(html.encode(errors="replace"), status, _HEADERS)

    def redirect(self, path: str) -> Response:
        return RedirectResponse(self._root + path, HTTPStatus.SEE_OTHER)

    def explain(self, request: Request, problem: Problem) -> Response:
        path, signed_out = request.scope["path"], getattr(request.state, "key", None) is None
        # An upload whose session has ended is too large for someone without a key.
        if path != SIGN_IN and (problem.status == 401 or (signed_out and problem.status == 413)):
            returns = request.method == "GET" and path != "/"
            return self.redirect(f"{SIGN_IN}?{urlencode({'to': path})}" if returns else SIGN_IN)
        unrouted = problem.status == 405 or "route" not in request.scope
        return self.page(request, "problem", problem.status, problem=problem, unrouted=unrouted)
