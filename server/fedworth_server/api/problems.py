"""Every error leaves the API as RFC 9457 problem details, and the console as a page."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import TypeAdapter
from sqlalchemy import exc
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from fedworth.errors import InputError
from fedworth_marketplace import errors
from fedworth_marketplace.db.faults import Fault, fault_of
from fedworth_server.orders.reading import UnconfirmedError

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
EXPECTED = (
    InputError,
    errors.BehindError,
    errors.DamagedError,
    exc.OperationalError,
    exc.TimeoutError,
)

_STATUSES = {
    errors.AuthenticationError: HTTPStatus.UNAUTHORIZED,
    errors.InsufficientFundsError: HTTPStatus.PAYMENT_REQUIRED,
    errors.ForbiddenError: HTTPStatus.FORBIDDEN,
    errors.NotFoundError: HTTPStatus.NOT_FOUND,
    errors.ConflictError: HTTPStatus.CONFLICT,
    UnconfirmedError: HTTPStatus.PRECONDITION_REQUIRED,
    errors.TooLargeError: HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
}
_UNSERVED = {
    HTTPStatus.NOT_FOUND: "There is no such route. /openapi.json lists them.",
    HTTPStatus.METHOD_NOT_ALLOWED: "This route takes other methods. /openapi.json lists them.",
}
_FAULTS = {
    Fault.FULL: (
        "The server's disk is full, or refuses writes. Nothing was done. Try again once the "
        "operator has made room."
    ),
    Fault.LOCKED: "Another writer has held the server's database for too long. Try again later.",
    None: "The server cannot reach its database. Try again later.",
}


@dataclass(frozen=True)
class Problem:
    """`detail` names the cause and the remedy."""

    type: str
    title: str
    status: int
    detail: str


Explain = Callable[[Request, Problem], Response]
"""Renders a problem as a page. The console puts one in its requests' state, as `explain`."""


class _Answer(JSONResponse):
    def __init__(self, problem: Problem, headers: Mapping[str, str] | None) -> None:
        super().__init__(asdict(problem), problem.status, headers, media_type=MEDIA_TYPE)
        self._problem, self._given = problem, headers or {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        explain: Explain | None = scope.get("state", {}).get("explain")
        if explain is None:
            return await super().__call__(scope, receive, send)
        page = explain(Request(scope), self._problem)
        page.headers.update(self._given)
        return await page(scope, receive, send)


_CONTENT = {MEDIA_TYPE: {"schema": TypeAdapter(Problem).json_schema()}}
RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"description": "The request was refused, and nothing was done.", "content": _CONTENT},
    "5XX": {"description": "The server failed, or cannot serve now.", "content": _CONTENT},
}


def install(app: FastAPI) -> None:
    async def refused(_: Request, error: Exception) -> JSONResponse:
        return answer_to(error)

    for kind in EXPECTED:
        app.add_exception_handler(kind, refused)

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> JSONResponse:
        faults = [f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()]
        return _answer(HTTPStatus.UNPROCESSABLE_ENTITY, "; ".join(faults[:10]) + ".")

    @app.exception_handler(HTTPException)
    async def unserved(_: Request, error: HTTPException) -> JSONResponse:
        # FastAPI blames the caller if it cannot spool an upload.
        if fault_of(error) is Fault.FULL:
            return answer_to(error)
        status = HTTPStatus(error.status_code)
        return _answer(status, _UNSERVED.get(status, error.detail), error.headers)


def answer_to(error: Exception) -> JSONResponse:
    """The answer to an error of one of the `EXPECTED` kinds."""
    if isinstance(error, errors.BusyError):
        return _answer(
            HTTPStatus.TOO_MANY_REQUESTS, str(error), {"Retry-After": str(error.seconds)}
        )
    if isinstance(error, InputError):
        status = _STATUSES.get(type(error), HTTPStatus.UNPROCESSABLE_ENTITY)
        challenge = {"WWW-Authenticate": "Bearer"} if status == HTTPStatus.UNAUTHORIZED else None
        return _answer(status, str(error), challenge)
    # These name the server's files and hosts, which are the operator's business.
    log.error("%s", error)
    if isinstance(error, errors.DamagedError):
        where = "" if error.index is None else f", at entry {error.index}"
        return _answer(
            HTTPStatus.CONFLICT,
            f"The server's database is damaged: it disagrees with the signed log{where}. Nothing "
            "was done. The operator's audit names the record.",
        )
    if isinstance(error, errors.BehindError):
        detail = (
            "The server's database is behind the log that it has published, so it signs nothing. "
            "Nothing was done. The operator must restore it."
        )
    else:
        detail = _FAULTS[fault_of(error)]
    return _answer(HTTPStatus.SERVICE_UNAVAILABLE, detail)


def failure(request: str, error: Exception) -> JSONResponse:
    if fault_of(error) is Fault.FULL:
        return answer_to(error)
    detail = f"The server failed. The cause is in its log, under the request {request}."
    return _answer(HTTPStatus.INTERNAL_SERVER_ERROR, detail)


def _answer(
    status: HTTPStatus, detail: str, headers: Mapping[str, str] | None = None
) -> JSONResponse:
    # A detail may quote the request, and JSON can carry text that UTF-8 cannot.
    detail = detail.encode(errors="replace").decode()
    return _Answer(Problem("about:blank", status.phrase, status.value, detail), headers)
