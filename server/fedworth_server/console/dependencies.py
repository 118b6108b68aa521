"""What a page is given: who is signed in, and the ways to answer them."""

import hmac
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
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
from fedworth_server.console.forms import Notice, RepeatedError, Submission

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
    submission: Submission | None = None

    @property
    def caller(self) -> Principal:
        return self.key.principal

    def read(self) -> AbstractContextManager[Session]:
        return self.server.market.read()

    @contextmanager
    def write(self) -> Iterator[Books]:
        """A form's one transaction. Raises RepeatedError if the form has had it."""
        with self.server.market.write() as books:
            if self.submission:
                self.submission.record(books, self.caller.id)
            yield books

    def page(self, name: str, /, **values: object) -> Response:
        status = 200
        if self.refusal:
            status = problems.answer_to(self.refusal).status_code
            values |= {"refusal": str(self.refusal), "typed": self.typed}
        return self.auth.page(self.request, name, status, **values)

    def done(self, path: str, text: str, secret: str | None = None) -> Response:
        """Go on to the page at `path`, which says what the form did."""
        notice = Notice(text, secret)
        if self.submission:
            self.submission.outcome = path, notice
        return self.auth.announce(self.auth.token(self.request), path, notice)


def query_of(context: PageContext, *names: str) -> dict[str, str]:
    """Those of these query parameters that are filled in, for a page's own form and links."""
    return {name: text for name in names if (text := context.request.query_params.get(name))}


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
    signs_in, site = request.scope["path"] == SIGN_IN, request.headers.get("sec-fetch-site")
    if not signs_in:
        _key_of(request)
    auth: ConsoleAuth = request.app.state.auth
    token, sent = auth.token(request), str((await request.form()).get("csrf", ""))
    is_ours = hmac.compare_digest(sent.encode(errors="replace"), auth.csrf(token).encode())
    # The cookie changes when another tab, or the first click of two, signs in or out.
    is_ours |= signs_in and site == "same-origin"
    # Another port of this host could plant a cookie whose form token it has fetched.
    if not token or not is_ours or site in ("cross-site", "same-site"):
        raise ForbiddenError(
            "This form is out of date, or came from another site. Nothing was done. "
            "Load its page again, with cookies allowed."
        )


async def send_once(request: Request) -> AsyncIterator[None]:
    """Answer a form that is sent again as it was answered before. Every route depends on this."""
    request.state.submission = None
    if request.method != "POST" or not request.state.key or "once" not in await request.form():
        yield
        return
    auth: ConsoleAuth = request.app.state.auth
    sent = auth.forms.submission(auth.token(request), request.scope["path"], await request.form())
    async with sent.lock:
        if sent.outcome:
            raise RepeatedError(*sent.outcome)
        request.state.submission = sent
        yield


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
        return PageContext(
            request, state.server, state.auth, key, typed, None, request.state.submission
        )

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
