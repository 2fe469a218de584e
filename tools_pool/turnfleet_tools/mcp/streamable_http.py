"""The SDK's HTTP transport, with the statuses that it keeps to itself."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from mcp.client.streamable_http import streamable_http_client

from turnfleet_tools.mcp.address import Endpoint
from turnfleet_tools.results import MAX_RESULT_BYTES

Streams = tuple[Any, Any]

_HTTP_TIMEOUT = httpx2.Timeout(10, read=None)  # a call has a timeout of its own


@asynccontextmanager
async def over_http(endpoint: Endpoint, on_response: Callable[[httpx2.Response], None]) -> AsyncIterator[Streams]:
    """`on_response` sees the response to each message, in the context of the task that sent it."""

    async def observe(response: httpx2.Response) -> None:
        if response.request.method == "POST" and not response.is_redirect:
            on_response(response)

    async with (
        httpx2.AsyncClient(
            headers=endpoint.headers,
            timeout=_HTTP_TIMEOUT,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),  # the worker's slots bound it
            event_hooks={"response": [observe]},
        ) as http,
        streamable_http_client(
            endpoint.url, http_client=http, max_sse_event_size=2 * MAX_RESULT_BYTES, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams
