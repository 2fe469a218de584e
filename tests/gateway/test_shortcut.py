"""A send without a query goes past Litestar's router. It must be answered exactly as one that goes through it."""

import asyncio
import json
import re

import pytest
from litestar import Litestar

from tests.gateway.test_errors import BAD_BODIES
from tests.gateway.web import HI, KEYS, ORIGIN, PLAIN, STRANGER, C, gauge
from tests.support.fleet import app

USUAL = {"Host": "localhost", "Authorization": f"Bearer {PLAIN}", "Idempotency-Key": "k", "Connection": "close"}
HEADERS = [
    {},
    {"Authorization": None},
    {"Authorization": "Bearer wrong"},
    {"Authorization": f"Bearer {STRANGER}"},
    {"authorization": "Bearer a-second-one"},
    {"Host": "shop.example"},
    {"Origin": ORIGIN},
    {"Sec-Fetch-Site": "cross-site"},
    {"Content-Type": "text/plain"},
    {"Content-Type": "multipart/form-data"},
    {"Content-Type": "application/x-msgpack"},
    {"Content-Length": 33 << 20},
    {"Idempotency-Key": ""},
    {"Idempotency-Key": "é"},
    {"Idempotency-Key": "null"},
    {"idempotency-key": "a second one"},
    {"Last-Event-ID": "7"},
]
REQUESTS = [
    *((C, headers, HI) for headers in HEADERS),
    *((C, {}, body) for body, _, _ in BAD_BODIES),
    *((f"/v1/conversations/{id}", {}, HI) for id in ("a%2Fb", "a%252Fb", "%FF", "..", "a;b", "x" * 257)),
]


async def answer(web, path, headers, body):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    headers = USUAL | {"Content-Length": len(body)} | headers
    lines = [f"{name}: {value}" for name, value in headers.items() if value is not None]
    reader, writer = await asyncio.open_connection("127.0.0.1", web.role.port)
    writer.write("\r\n".join([f"POST {path} HTTP/1.1", *lines, "", ""]).encode() + body)
    head = (await reader.readuntil(b"\r\n\r\n")).decode()
    content = await reader.readexactly(int(re.search(r"content-length: (\d+)", head)[1]))
    writer.close()
    return {line for line in head.splitlines() if not line.startswith("date:")}, content


@pytest.mark.parametrize("keys", [KEYS, ""], ids=["keys", "keyless"])
async def test_both_ways_give_the_same_answers(fleet, gateway, monkeypatch, keys):
    web = await gateway(await fleet(app(), coordinators=0, tool_workers=0), api_keys=keys)
    routed, route = [], Litestar.__call__
    monkeypatch.setattr(Litestar, "__call__", lambda *arguments: routed.append(1) or route(*arguments))
    accepted, before = 0, gauge("turnfleet_gateway_requests_total", operation="send", status="202")

    for path, headers, body in REQUESTS:
        short, long = [await answer(web, f"{path}/turns{query}", headers, body) for query in ("", "?wait=0")]
        assert short == long, (path, headers)
        accepted += 2 * ("HTTP/1.1 202 Accepted" in short[0])

    assert len(routed) == len(REQUESTS)
    assert 0 < accepted == gauge("turnfleet_gateway_requests_total", operation="send", status="202") - before
