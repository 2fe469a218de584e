"""What every request passes through: it is counted, timed and kept within the process's limits."""

import time
from functools import cache

from litestar.exceptions import ClientException, HTTPException, NotFoundException, ServiceUnavailableException
from litestar.types import HTTPScope, Message, Receive, ReceiveMessage, Send
from prometheus_client import Counter, Histogram

from turnfleet.gateway import metrics, problems
from turnfleet.gateway.api import api
from turnfleet.gateway.call import Call
from turnfleet.gateway.parts import Parts

MAX_HELD_BYTES = 128 << 20
"""Of all unanswered requests' bodies together. Checking and storing one makes a few copies."""
_FREE_BYTES = 16 << 10
"""Of each body, so that large ones cannot crowd out the usual ones."""
_HEADERS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]


class Front:
    def __init__(self, parts: Parts, concurrency: int) -> None:
        self._app, self._parts, self._concurrency = api(), parts, concurrency
        self.requests = 0
        self._held_bytes = 0

    async def __call__(self, scope: HTTPScope, receive: Receive, send: Send) -> None:
        began, size, charged = time.perf_counter(), 0, 0

        async def receive_bounded() -> ReceiveMessage:
            nonlocal size, charged
            message = await receive()
            if message["type"] != "http.request":
                raise ClientException("the caller has gone")
            if (size := size + len(message["body"])) > _FREE_BYTES:
                self._held_bytes += size - _FREE_BYTES - charged
                charged = size - _FREE_BYTES
                if self._held_bytes > MAX_HELD_BYTES:
                    raise ServiceUnavailableException("the gateway holds too many large requests; nothing was stored")
            return message

        async def send_counted(message: Message) -> None:
            nonlocal size, charged
            if message["type"] == "http.response.start":
                self._held_bytes, size, charged = self._held_bytes - charged, 0, 0
                message["headers"] = [*message["headers"], *_HEADERS]
                handler = scope.get("route_handler")
                count, seconds = _series(getattr(handler, "operation_id", None), message["status"])
                count.inc()
                seconds.observe(time.perf_counter() - began)
            await send(message)

        # Routed while still encoded, since an id may hold slashes.
        path = scope["path"] = scope["raw_path"].decode()
        self._parts.attach(scope)
        self.requests += 1
        try:
            if self.requests > self._concurrency:
                busy = ServiceUnavailableException(f"the gateway holds {self._concurrency} requests already")
                await self._refuse(busy, scope, receive, send_counted)
            elif "//" in path or path.endswith("/"):  # the router would skip an empty id, and find another route
                await self._refuse(NotFoundException(), scope, receive, send_counted)
            else:
                await self._app(scope, receive_bounded, send_counted)
        finally:
            self.requests -= 1
            self._held_bytes -= charged

    async def _refuse(self, error: HTTPException, scope: HTTPScope, receive: Receive, send: Send) -> None:
        request = Call(scope, receive, send)
        await problems.answer(request, error).to_asgi_response(None, request)(scope, receive, send)


@cache
def _series(operation: str | None, status: int) -> tuple[Counter, Histogram]:
    name = operation if isinstance(operation, str) else "other"
    return metrics.REQUESTS.labels(name, str(int(status))), metrics.REQUEST_SECONDS.labels(name)
