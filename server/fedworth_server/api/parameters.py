"""A query parameter that its route does not know is named in a `Warning` header.

To refuse it would break programs that have always sent one.
"""

from difflib import get_close_matches
from urllib.parse import quote

from fastapi.dependencies.utils import get_flat_dependant
from fastapi.routing import APIRoute
from starlette.datastructures import MutableHeaders, QueryParams
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_MAX_NAMED = 5
_MAX_NAME_LENGTH = 40


class UnknownParameters:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not (scope.get("query_string") and scope["path"].startswith("/v1/")):
            return await self._app(scope, receive, send)

        async def warning(message: Message) -> None:
            if message["type"] == "http.response.start" and (text := _warning(scope)):
                MutableHeaders(scope=message)["Warning"] = f'299 - "{text}"'
            await send(message)

        return await self._app(scope, receive, warning)


def _warning(scope: Scope) -> str | None:
    if not isinstance(route := scope.get("route"), APIRoute):
        return None
    known = sorted({each.alias for each in get_flat_dependant(route.dependant).query_params})
    unknown = [name for name in QueryParams(scope["query_string"]) if name not in known]
    if not unknown:
        return None
    named = []
    for name in unknown[:_MAX_NAMED]:
        near = get_close_matches(name[:_MAX_NAME_LENGTH].lower(), known, n=1)
        named.append(
            quote(name[:_MAX_NAME_LENGTH]) + (f" (did you mean {near[0]}?)" if near else "")
        )
    more = f" and {len(unknown) - _MAX_NAMED} more" if len(unknown) > _MAX_NAMED else ""
    return (
        f"Unknown query parameters were ignored: {', '.join(named)}{more}. "
        f"This route takes {', '.join(known) or 'none'}."
    )
