"""Bad input and full queues: each gets its status and its cause, and nothing is stored."""

import asyncio
import json

import pytest

from tests.gateway.web import HI, PLAIN, C, gauge, path_of
from tests.support.fleet import app, until
from turnfleet import Client
from turnfleet.gateway import front

JSON = {"Content-Type": "application/json"}
BAD_BODIES = [
    (b"", 400, "missing required field `agent`"),
    (b"{", 400, "truncated"),
    (b"[]", 400, "Expected `object`"),
    (b'{"agent": "a", "input": "\xff"}', 400, "UTF-8"),
    (b'{"agent": "a", "input": "\\ud800"}', 400, "body"),
    (b'{"agent": "a", "input": [{"a": ' + b"[" * 100_000, 400, "recursion"),
    (HI | {"mdoe": "ask"}, 400, "unknown field `mdoe`"),
    (HI | {"retention": "5"}, 400, "$.retention"),
    (HI | {"input": " "}, 400, "the input is empty"),
    (HI | {"agent": "b"}, 400, "the known ones are: a"),
    (HI | {"attachments": [{"data": "!"}]}, 400, "base64"),
    (HI | {"context": {"a": "x" * 70_000}}, 413, "context has"),
]


def assert_problem(answer, status, cause):
    assert (answer.status, answer.json["status"]) == (status, status), answer
    assert answer.headers["Content-Type"] == "application/problem+json"
    assert cause in answer.json["detail"]


async def raw(web, request):
    reader, writer = await asyncio.open_connection("127.0.0.1", web.role.port)
    writer.write(request.encode())
    return reader, writer


def head(path, *headers):
    return "\r\n".join([f"POST {path} HTTP/1.1", f"Authorization: Bearer {PLAIN}", *headers, "", ""])


async def test_a_bad_request_names_its_cause_and_stores_nothing(serve):
    web = await serve(app(), coordinators=0)
    for query in "", "?wait=1":
        for body, status, cause in BAD_BODIES:
            data = body if isinstance(body, bytes) else json.dumps(body)
            assert_problem(await web.post(f"{C}/turns{query}", data=data, headers=JSON), status, cause)
        assert_problem(await web.post(f"{path_of('x' * 257)}/turns{query}", HI), 400, "the limit is 256")
        assert_problem(await web.post(f"/v1/conversations/%FF/turns{query}", HI), 400, "UTF-8")
        assert_problem(await web.post(f"{C}/turns{query}", HI, headers={"Idempotency-Key": ""}), 400, "idempotency")
        assert_problem(await web.post(f"{C}/turns{query}", HI, headers={"Last-Event-ID": "7"}), 400, "cursor")
    for wait in "soon", "-1", "nan", "1e9":
        assert_problem(await web.post(f"{C}/turns?wait={wait}", HI), 400, "wait")
    assert_problem(await web.post(f"{C}/turns?idempotency_key=k", HI), 400, "'idempotency_key'; this route takes: wait")
    assert_problem(await web.post("/v1/conversations/a/b/turns", HI), 404, "%2F")
    assert_problem(await web.get("/v1/conversations//messages"), 404, "no such route")
    assert_problem(await web.get(f"{C}/turns"), 405, "this route takes: OPTIONS, POST")

    assert (await web.running.client.admin.conversations()).conversations == []


async def test_a_full_queue_and_a_busy_conversation_say_so(serve):
    web = await serve(app(), coordinators=0, max_queued_per_conversation=1)
    turn = await web.send()

    assert_problem(full := await web.post(f"{C}/turns", HI), 429, "turns waiting")
    assert full.headers["Retry-After"] == "1"
    assert_problem(await web.post(f"{C}/turns", HI | {"when_busy": "reject"}), 409, "busy")
    assert_problem(await web.get(f"{turn}/events?after=nonsense"), 400, "cursor")
    assert_problem(await web.get(f"{C}/turns/none/events"), 404, "no turn 'none'")


@pytest.mark.parametrize(
    "request_",
    [
        head(f"{C}/turns", f"Content-Length: {33 << 20}"),
        head(f"{C}/cancel", "Transfer-Encoding: chunked") + f"{2 << 20:x}\r\n" + " " * (1 + 2**20),
    ],
    ids=["announced", "chunked"],
)
async def test_a_body_that_is_too_large_is_refused_before_its_end(serve, request_):
    reader, writer = await raw(await serve(app(), coordinators=0), request_)
    assert b" 413 " in await reader.readline()
    assert b"the body is over" in await reader.readuntil(b"}")
    writer.close()


async def test_headers_without_end_are_refused(serve):
    reader, writer = await raw(await serve(app(), coordinators=0), f"GET / HTTP/1.1\r\nX: {'x' * 66_000}")
    assert (await reader.read()).endswith(b"headers are too large.")
    writer.close()


async def test_large_bodies_share_a_budget_that_small_ones_do_not_need(serve, monkeypatch):
    monkeypatch.setattr(front, "MAX_HELD_BYTES", 100_000)
    web, large = await serve(app(), coordinators=0), HI | {"input": "x" * 100_000}
    holding = asyncio.create_task(web.post(f"{C}/turns?wait=600", large))
    await until(lambda: web.running.client.exists("c"))

    assert_problem(await web.post(f"{C}/turns", large), 503, "too many large requests")
    await web.send()
    holding.cancel()
    await until(lambda: gauge("turnfleet_slots_used", role="gateway") == 0)
    await web.send(large)


async def test_requests_beyond_the_concurrency_are_told_to_come_back(fleet, gateway):
    web = await gateway(await fleet(app(), coordinators=0), concurrency=1)
    turn = await web.send()
    async with web.stream(f"{turn}/events"):
        assert_problem(full := await web.get(turn), 503, "holds 1 requests")
        assert full.headers["Retry-After"] == "1"


async def test_a_fault_of_ours_is_logged_and_its_message_is_not_passed_on(serve, monkeypatch, caplog):
    async def broken(*_, **__):
        raise RuntimeError("private words")

    web = await serve(app(), coordinators=0)
    monkeypatch.setattr(Client, "send", broken)
    async with web.open("POST", f"{C}/turns", HI) as response:
        assert (response.status, response.content_type) == (500, "application/problem+json")
        assert "private" not in await response.text()
    assert "a request has failed" in caplog.messages
