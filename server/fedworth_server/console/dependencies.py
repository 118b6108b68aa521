"""What a page is given: who is signed in, and the ways to answer them."""

import hmac
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Annotated, Any

from fastapi import Depends, Form, Query, Request, Response
from sqlalchemy.orm import Session

from fedworth.errors import InputError
from fedworth_marketplace.db.records import ApiKey, Principal
from fedworth_marketplace.errors import AuthenticationError, ForbiddenError
from fedworth_marketplace.market import Books
from fedworth_marketplace.parties import principals
from fedworth_marketplace.parties.principals import OVERSEERS, Role
from fedworth_server.api import problems
from fedworth_server.api.dependencies import ServerState
from fedworth_server.console.auth import SIGN_IN, ConsoleAuth
from fedworth_server.console.sessions import Notice

PAGE_SIZE = 50

Text = Annotated[str, Form()]
"""A form's field. With the default "", an empty one is refused in the service's own words."""
Before = Annotated[int, Query(ge=0, le=2**53)]
"""A page of entries ends before this index."""
NEWEST = 2**53

Endpoint = Callable[..., Response]


@dataclass(frozen=True)
class PageContext:
    request: Request
    server: ServerState
    auth: ConsoleAuth
    key: ApiKey
    typed: Mapping[str, object] = field(default_factory=dict)
    """The form that was sent."""
    refusal: InputError | None = None

    @property
    def caller(self) -> Principal:
        return self.key.principal

    def read(self) -> AbstractContextManager[Session]:
        return self.server.market.read()

    def write(self) -> AbstractContextManager[Books]:
        return self.server.market.write()

    def page(self, name: str, /, **values: object) -> Response:
        status = 200
        if self.refusal:
            status = problems.answer_to(self.refusal).status_code
            values |= {"refusal": str(self.refusal), "typed": self.typed}
        return self.auth.page(self.request, name, status, notice=self._swap(None), **values)

    def done(self, path: str, text: str, secret: str | None = None) -> Response:
        """Redirect to a page that shows the notice, so that reloading it repeats nothing."""
        self._swap(Notice(text, secret))
        return self.auth.redirect(path)

    def _swap(self, notice: Notice | None) -> Notice | None:
        signed_in = self.auth.sessions.find(self.auth.token(self.request))
        if signed_in is None:
            return None
        before, signed_in.notice = signed_in.notice, notice
        return before


def corrected_on(page: Endpoint) -> Callable[[Endpoint], Endpoint]:
    """Decorate a form's endpoint: a refusal shows `page` again, with the cause and the input."""

    def decorate(act: Endpoint) -> Endpoint:
        @wraps(act)
        def attempt(context: PageContext, **fields: Any) -> Response:
            try:
                return act(context, **fields)
            except InputError as error:
                return page(replace(context, refusal=error), **context.request.path_params)

        return attempt

    return decorate


async def check_form(request: Request) -> None:
    """Check a form's CSRF token. Every route depends on this, so that none can forget it."""
    if request.method == "GET":
        return
    if request.scope["path"] != SIGN_IN:
        _key_of(request)
    auth: ConsoleAuth = request.app.state.auth
    token, sent = auth.token(request), str((await request.form()).get("csrf", ""))
    is_ours = hmac.compare_digest(sent.encode(errors="replace"), auth.csrf(token).encode())
    # Another port of this host could plant a cookie whose form token it has fetched.
    is_foreign = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
    if not token or not is_ours or is_foreign:
        raise ForbiddenError(
            "This form is out of date, or came from another site. Nothing was done. "
            "Load its page again, with cookies allowed."
        )


def _key_of(request: Request) -> ApiKey:
    key: ApiKey | None = request.state.key
    if key is None:
        raise AuthenticationError("Sign in first.")
    return key


def _signed_in(*roles: Role, nodes: bool = True) -> Callable[[Request], Awaitable[PageContext]]:
    async def context(request: Request) -> PageContext:
        key, state = _key_of(request), request.app.state
        principals.authorise(key, *roles, nodes=nodes)
        typed = await request.form() if request.method == "POST" else {}
        return PageContext(request, state.server, state.auth, key, typed)

    return context


Anyone = Annotated[PageContext, Depends(_signed_in(*Role))]
Operator = Annotated[PageContext, Depends(_signed_in(Role.OPERATOR))]
Overseer = Annotated[PageContext, Depends(_signed_in(*OVERSEERS))]
Auditor = Annotated[PageContext, Depends(_signed_in(Role.AUDITOR))]
Buyer = Annotated[PageContext, Depends(_signed_in(Role.BUYER))]
BuyerOrOperator = Annotated[PageContext, Depends(_signed_in(Role.BUYER, Role.OPERATOR))]
BuyerOrOverseer = Annotated[PageContext, Depends(_signed_in(Role.BUYER, *OVERSEERS))]
Contributor = Annotated[PageContext, Depends(_signed_in(Role.CONTRIBUTOR))]
ContributorItself = Annotated[PageContext, Depends(_signed_in(Role.CONTRIBUTOR, nodes=False))]
ContributorOrOverseer = Annotated[PageContext, Depends(_signed_in(Role.CONTRIBUTOR, *OVERSEERS))]
ContributorItselfOrOperator = Annotated[
    PageContext, Depends(_signed_in(Role.CONTRIBUTOR, Role.OPERATOR, nodes=False))
]
