"""A line in the log and a count for each request. Neither holds anything that a caller wrote."""

import logging
import secrets
import time
from http import HTTPMethod

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fedworth_server.api import problems
from fedworth_server.observability.metrics import Metrics

log = logging.getLogger(__name__)


class Observer:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request, started, status = secrets.token_hex(8), time.perf_counter(), 0

        async def noting(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, headers = message["status"], MutableHeaders(scope=message)
                headers["X-Request-Id"] = request
                headers["X-Content-Type-Options"] = "nosniff"
                # Answers hold keys and balances.
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        try:
            await self._app(scope, receive, noting)
        except Exception as error:
            log.exception("Request %s failed.", request, extra={"fields": {"request": request}})
            if not status:
                await problems.failure(request, error)(scope, receive, noting)
        finally:
            self._record(scope, request, status, time.perf_counter() - started)

    def _record(self, scope: Scope, request: str, status: int, seconds: float) -> None:
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
        route = _route(scope)
        self._metrics.observe(method, route, status, seconds)
        key = scope.get("state", {}).get("key")
        fields = {
            "request": request,
            "method": method,
            "route": route,
            "status": status,
            "milliseconds": round(1000 * seconds, 1),
            "caller": key and key.principal_id,
            "key_id": key and key.id,
            "address": (scope.get("client") or [None])[0],
        }
        # Polling, or a flood, would drown all else.
        routine = (method == "GET" and status < 400) or status == 429
        level = logging.DEBUG if routine else logging.INFO
        log.log(level, "%s %s %d", method, route, status, extra={"fields": fields})


def _route(scope: Scope) -> str:
    """The route's template. The path itself may hold a name or a pasted key."""
    if (template := getattr(scope.get("route"), "path", None)) is None:
        return "other"
    # An included router's route does not know the prefix under which it is served.
    is_prefixed = scope["path"].startswith("/v1/") and not template.startswith("/v1/")
    return f"/v1{template}" if is_prefixed else str(template)
