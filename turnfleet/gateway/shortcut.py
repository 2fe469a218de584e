"""The usual send, taken straight to its handler. Litestar's router and parameters would cost a third of its time."""

import re

from litestar import Litestar
from litestar.types import ASGIApp, Receive, Scope, Send

from turnfleet.gateway import problems
from turnfleet.gateway.access import check_access
from turnfleet.gateway.call import Call
from turnfleet.gateway.openapi import handlers_of

_SEND = re.compile("/v1/conversations/([^/]+)/turns")


def with_shortcut(api: Litestar) -> ASGIApp:
    handler = handlers_of(api)["send"]

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["query_string"] or scope.get("method") != "POST" or not (path := _SEND.fullmatch(scope["path"])):
            return await api(scope, receive, send)
        scope["app"] = scope["litestar_app"] = api
        scope["route_handler"], scope["path_params"] = handler, {"conversation": path[1]}
        request = Call(scope, receive, send)
        try:
            await check_access(request)
            key = request.header(b"idempotency-key")
            response = await handler.fn(request, scope["path_params"]["conversation"], await request.json(), key)
        except Exception as error:
            response = problems.answer(request, error).to_asgi_response(None, request)
        return await response(scope, receive, send)  # type: ignore[no-any-return]

    return dispatch
