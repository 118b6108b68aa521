"""HTTP to one marketplace, with every failure turned into one of our errors."""

import os
import random
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import IO, Any, TypeVar, cast

import httpx
from pydantic import TypeAdapter, ValidationError

from fedworth.api import Page
from fedworth.errors import FedworthError, InputError
from fedworth.machine import is_loopback

AnswerT = TypeVar("AnswerT")

_TIMEOUT = httpx.Timeout(120, connect=10)
_MAX_PAUSE_SECONDS = 10
_MAX_RETRY_SECONDS = 60
_RETRY_SECONDS = (0.1, 0.5)
_UNTRUSTED = "CERTIFICATE_VERIFY_FAILED"
_JITTER = random.Random()
# Making an adapter takes longer than the request.
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


class ApiError(FedworthError):
    """The server refused or failed. `status` is the HTTP status; below 500, nothing was done.

    `retry_after` is the seconds that the server asked for, if that was too long to wait.
    """

    def __init__(self, status: int, detail: str, retry_after: int | None = None) -> None:
        super().__init__(detail)
        self.status, self.retry_after = status, retry_after


class UnreachableError(FedworthError):
    """No answer came. The request may or may not have been carried out."""


def is_transient(error: ApiError | UnreachableError) -> bool:
    """Whether the server, or the way to it, may only be down for a moment."""
    if isinstance(error, ApiError):
        return error.status in (502, 503, 504)
    return _UNTRUSTED not in str(error)


def trusting(ca: str | os.PathLike[str]) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca)
    except OSError as error:
        raise InputError(f"Cannot read a PEM certificate from {ca}.") from error


class Connection:
    """Requests to one server. `around(method, path)` gives a context manager for each."""

    def __init__(
        self,
        address: str,
        key: str | None,
        verify: ssl.SSLContext | bool,
        around: Callable[[str, str], AbstractContextManager[None]] = lambda *_: nullcontext(),
    ) -> None:
        url = _parse_address(address)
        if key and not (key.isascii() and key.isprintable()):
            raise InputError("That is not an API key. One starts with fwk_.")
        self._address, self._around = address, around
        self._http = httpx.Client(
            base_url=f"{str(url).rstrip('/')}/v1",
            headers={"Authorization": f"Bearer {key}"} if key else None,
            verify=verify,
            timeout=_TIMEOUT,
            # A proxy named in the environment would be handed the key in plain text.
            trust_env=not is_loopback(url.host),
        )

    def close(self) -> None:
        self._http.close()

    def send(self, method: str, path: str, **parts: Any) -> bytes:
        with self._around(method, path):
            return self._send(method, path, **parts)

    def download(self, path: str, file: IO[bytes]) -> None:
        with self._around("GET", path):
            self._send("GET", path, into=file)

    def use_key(self, key: str) -> None:
        self._http.headers["Authorization"] = f"Bearer {key}"

    def _send(
        self,
        method: str,
        path: str,
        into: IO[bytes] | None = None,
        repeatable: bool = False,
        **parts: Any,
    ) -> bytes:
        """`repeatable` says that carrying the request out twice does no more than once."""
        deadline = time.monotonic() + _MAX_RETRY_SECONDS
        pauses = iter(_RETRY_SECONDS if repeatable or method in ("GET", "PUT") else ())
        doubt: FedworthError | None = None
        while True:
            try:
                return self._send_once(method, path, into, **parts)
            except (ApiError, UnreachableError) as error:
                pause: float | None
                if isinstance(error, ApiError) and error.status == httpx.codes.TOO_MANY_REQUESTS:
                    # After a 429 nothing was done, so any request may be sent again.
                    pause = error.retry_after
                elif is_transient(error):
                    pause, doubt = next(pauses, None), error
                else:
                    raise
                if pause is None or pause > _MAX_PAUSE_SECONDS or time.monotonic() > deadline:
                    # A 429 would say that nothing was done, when an earlier try may have done it.
                    raise (doubt or error) from (doubt or error).__cause__
            # Clients that were refused together must not all come back together.
            time.sleep(pause + _JITTER.uniform(0, 0.25))

    def _send_once(self, method: str, path: str, into: IO[bytes] | None, **parts: Any) -> bytes:
        try:
            with self._http.stream(method, path, **parts) as response:
                if into and response.is_success:
                    into.truncate(into.seek(0))
                    into.writelines(response.iter_bytes())
                    return b""
                response.read()
        except httpx.RequestError as error:
            untrusted = _UNTRUSTED in str(error)
            remedy = (
                "Use the operator's ca.pem, and a host name that the server was started with."
                if untrusted
                else "Check the address, and that the server runs."
            )
            raise UnreachableError(f"No answer from {self._address}: {error}. {remedy}") from error
        except UnicodeError as error:
            raise InputError("The request holds text that is not valid Unicode.") from error
        if not response.is_success:
            pause = response.headers.get("Retry-After", "")
            seconds = int(pause) if pause.isdecimal() and len(pause) < 10 else None
            raise ApiError(response.status_code, self._detail(response), seconds)
        return response.content

    def ask(self, kind: type[AnswerT], method: str, path: str, **parts: Any) -> AnswerT:
        try:
            return cast(AnswerT, _adapter(kind).validate_json(self.send(method, path, **parts)))
        except ValidationError as error:
            raise FedworthError(f"{self._address} does not answer as a marketplace.") from error

    def every(
        self, kind: type[AnswerT], /, path: str, after: str | None = "", **query: Any
    ) -> Iterator[AnswerT]:
        while after is not None:
            params = {**query, "after": after}
            page = self.ask(Page[kind], "GET", path, params=params)  # type: ignore[valid-type]
            yield from page.items
            after = page.next

    def _detail(self, response: httpx.Response) -> str:
        try:
            return str(response.json()["detail"])
        except (ValueError, KeyError, TypeError):
            return f"{self._address} answered {response.status_code} {response.reason_phrase}."


def _parse_address(address: str) -> httpx.URL:
    try:
        url = httpx.URL(address)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise InputError(
            f"{address!r} is not a server's address. One starts with https:// or http://."
        )
    if url.scheme == "http" and not is_loopback(url.host):
        raise InputError(f"Use https:// for {url.host}: plain HTTP would show secrets on the way.")
    return url
