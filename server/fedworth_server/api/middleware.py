"""What a request passes before any of its body is read: its key, its rate and its size."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Protocol

import anyio
from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fedworth_marketplace.db.records import ApiKey
from fedworth_marketplace.errors import AuthenticationError, BusyError, TooLargeError
from fedworth_marketplace.market import Marketplace
from fedworth_marketplace.parties import principals
from fedworth_marketplace.parties.principals import Role
from fedworth_server.api import problems
from fedworth_server.config import limits as fixed
from fedworth_server.config.limits import MIB, Limits

_ORDERS = ("/v1/valuations", "/v1/quotes/files", "/quotes")
"""A buyer posts its files to these."""


class Console(Protocol):
    """The web console. Its pages identify a caller by a cookie, which the API never accepts."""

    def serves(self, path: str) -> bool: ...

    def identify(self, request: Request) -> ApiKey | None: ...

    def explain(self, request: Request, problem: problems.Problem) -> Response: ...


class AdmissionMiddleware:
    """Identifies each request's caller, and enforces the limits on rate, size and uploads.

    It runs in the event loop's one thread, so its counts need no lock.
    """

    def __init__(self, app: ASGIApp, market: Marketplace, limits: Limits, console: Console) -> None:
        self._app, self._market, self._limits, self._console = app, market, limits, console
        self._second = 0
        self._requests: Counter[str] = Counter()
        self._uploads: Counter[str] = Counter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Liveness must depend on neither the database nor anyone's rate.
        if scope["type"] != "http" or scope["path"] == "/healthz":
            return await self._app(scope, receive, send)
        headers, state = Headers(scope=scope), scope.setdefault("state", {})
        if self._console.serves(scope["path"]):
            state["explain"] = self._console.explain
        try:
            key = state["key"] = await self._admit(scope, headers)
            uploader, is_order = None, scope["method"] == "POST" and scope["path"] in _ORDERS
            if key and key.principal.role == Role.BUYER and is_order:
                uploader = key.principal_id
            most, refusal = self._body_limit(key, is_order=uploader is not None)
            length = headers.get("content-length", "")
            if length.isdecimal() and int(length) > most:
                raise TooLargeError(refusal)
            with self._uploading(uploader) if uploader else nullcontext():
                return await self._app(scope, _bounded(receive, most, refusal), send)
        except problems.EXPECTED as error:
            await problems.answer_to(error)(scope, receive, send)

    async def _admit(self, scope: Scope, headers: Headers) -> ApiKey | None:
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        key = None
        try:
            if self._console.serves(scope["path"]):
                key = await run_in_threadpool(self._console.identify, Request(scope))
            elif scheme.lower() == "bearer":
                key = await run_in_threadpool(self._identify, secret.strip())
        except AuthenticationError:
            self._count(_address(scope))
            raise
        # By owner, as a rotation would otherwise start a new count.
        self._count((key.node_id or key.principal_id) if key else _address(scope))
        return key

    def _identify(self, secret: str) -> ApiKey:
        with self._market.read() as session:
            return principals.identify(session, secret)

    def _count(self, caller: str) -> None:
        if (second := int(time.monotonic())) != self._second:
            self._second = second
            self._requests.clear()
        self._requests[caller] += 1
        if self._requests[caller] > (most := self._limits.requests_per_second):
            raise BusyError(f"This server takes {most:,} requests a second from you. Slow down.", 1)

    def _body_limit(self, key: ApiKey | None, *, is_order: bool) -> tuple[int, str]:
        if is_order:
            mib = self._limits.max_upload_mib
            return mib * MIB, f"An order's files may have {mib:,} MiB together. Send less."
        if key is None:
            most, whose = fixed.KEYLESS_BODY_BYTES, "Without an API key"
        else:
            is_operator = key.principal.role == Role.OPERATOR
            most = fixed.OPERATOR_BODY_BYTES if is_operator else fixed.BODY_BYTES
            whose = f"With the role {key.principal.role}"
        return (
            most,
            f"{whose}, this request may have {most:,} bytes. Only a buyer's order is larger.",
        )

    @contextmanager
    def _uploading(self, buyer: str) -> Iterator[None]:
        if self._uploads[buyer] >= (most := fixed.UPLOADS_AT_ONCE):
            raise BusyError(f"A buyer may upload {most} orders at once. Send this after them.", 1)
        self._uploads[buyer] += 1
        try:
            yield
        finally:
            self._uploads -= Counter([buyer])


def _address(scope: Scope) -> str:
    return str((scope.get("client") or [""])[0])


def _bounded(receive: Receive, most: int, refusal: str) -> Receive:
    """`receive`, refusing a body over `most` bytes, since a chunked one states no length.

    It raises HTTPException, the only error that FastAPI passes on from reading a body.
    """
    received, ended = 0, False

    async def counting() -> Message:
        nonlocal received, ended
        try:
            # After the body, this waits for a disconnection, which may never come.
            with anyio.fail_after(None if ended else fixed.STALL_SECONDS):
                message = await receive()
        except TimeoutError:
            detail = f"Nothing of the body came for {fixed.STALL_SECONDS} seconds. Send it again."
            raise HTTPException(408, detail, {"Connection": "close"}) from None
        received, ended = received + len(message.get("body", b"")), not message.get("more_body")
        if received > most:
            raise HTTPException(413, refusal)
        return message

    return counting
