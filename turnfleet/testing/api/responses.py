"""Puts a playback or a fault on the wire."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from aiohttp import web

from .playback import Playback
from .script import Cut, Fault
from .wire import Json, encode, new_id

_FLUSH_BYTES = 64 * 1024


def json_response(body: Json, headers: Mapping[str, str] | None = None) -> web.Response:
    headers = {"request-id": new_id("req"), **(headers or {})}
    return web.Response(body=encode(body), content_type="application/json", headers=headers)


def error_response(fault: Fault, headers: Mapping[str, str] | None = None) -> web.Response:
    request_id = new_id("req")
    response = json_response(
        fault.body(request_id), {"request-id": request_id, **(headers or {}), **(fault.headers or {})}
    )
    response.set_status(fault.status)
    return response


async def send_stream(http: web.Request, playback: Playback, headers: Mapping[str, str]) -> web.StreamResponse:
    response = web.StreamResponse(
        headers={
            "content-type": "text/event-stream; charset=utf-8",
            "cache-control": "no-cache",
            "request-id": new_id("req"),
            **headers,
        }
    )
    with suppress(ConnectionError):  # The caller may hang up at any moment.
        await response.prepare(http)
        await _write_events(http, response, playback)
    return response


async def _write_events(http: web.Request, response: web.StreamResponse, playback: Playback) -> None:
    # Events with no wait between them share one write, which is what keeps a request cheap.
    pending = bytearray()
    for cue in playback.cues():
        if isinstance(cue, dict):
            pending += _frame(cue)
            if len(pending) < _FLUSH_BYTES:
                continue
        await response.write(bytes(pending))
        pending.clear()
        match cue:
            case Fault():
                await response.write(_frame(cue.body(response.headers["request-id"])))
                return
            case Cut(clean):
                if not clean:
                    _abort(http)
                return
            case float() | int() | asyncio.Event():
                await _wait(cue)
    await response.write(bytes(pending))


async def send_whole(http: web.Request, playback: Playback, headers: Mapping[str, str]) -> web.Response:
    """Answer a request that does not stream. It takes as long as the stream would, and fails where that would."""
    for cue in playback.cues():
        match cue:
            case Fault():
                return error_response(cue, headers)
            case Cut():
                _abort(http)
                return web.Response()
            case float() | int() | asyncio.Event():
                await _wait(cue)
    return json_response(playback.message(), headers)


def _frame(event: Json) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (event["type"].encode(), encode(event))


async def _wait(cue: float | asyncio.Event) -> None:
    await (cue.wait() if isinstance(cue, asyncio.Event) else asyncio.sleep(cue))


def _abort(http: web.Request) -> None:
    if http.transport is not None:
        http.transport.abort()
