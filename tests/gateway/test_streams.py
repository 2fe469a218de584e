"""Server-sent events."""

import asyncio
import json
import socket
import tracemalloc
from contextlib import AsyncExitStack

from tests.gateway.web import HI, PLAIN, STREAM, C, gauge
from tests.support.fleet import app, shown, until
from turnfleet.gateway import server, streams
from turnfleet.testing import Reply


async def test_a_reader_resumes_from_any_event_and_is_told_when_there_is_no_more(serve):
    text = "Lines\n\nevent: result\r\ndata: {}\n\n\u2028stay text."
    web = await serve(app(), [Reply(text)])
    path = f"{await web.send()}/events"
    events = await web.events(path)

    for count, event in enumerate(events[:-1], 1):
        rest = await web.events(f"{path}?after={events[0].id}", headers={"Last-Event-ID": event.id})
        assert (shown(events[:count] + rest), rest[-1]) == (text, events[-1])
    assert (await web.get(f"{path}?after={events[-1].id}")).status == 204


async def test_a_drain_ends_streams_and_waits_and_readers_go_on_elsewhere(serve, gateway):
    go_on = asyncio.Event()
    web = await serve(app(), lambda _: Reply("One, ", go_on, "two."))
    other, turn = await gateway(web.running), await web.send()
    waiting = asyncio.create_task(web.post("/v1/turns?wait=600", HI))
    async with web.stream(f"{turn}/events") as stream:
        seen = await stream.until("text")
        await until(lambda: len(web.running.api.requests) == 2)
        assert web.role.ready
        web.role.drain()
        assert web.role.live and not web.role.ready
        seen += await stream.rest()

    assert (await waiting).status == 202
    await web.task
    go_on.set()
    assert shown(seen + await other.events(f"{turn}/events", headers={"Last-Event-ID": seen[-1].id})) == "One, two."


async def test_a_quiet_stream_is_kept_alive_and_ends_in_a_problem_if_its_conversation_is_deleted(serve, monkeypatch):
    monkeypatch.setattr(streams, "KEEP_ALIVE_SECONDS", 0.01)
    web = await serve(app())
    await web.send()
    async with web.stream(f"{C}/events") as stream:
        await stream.until("result")
        assert await stream.response.content.readuntil(b"\n\n") == b": keep-alive\n\n"
        await web.send()
        assert shown(await stream.until("result")) == "Hello."
        await web.ok("DELETE", C)

        assert [(event.type, event.status) for event in await stream.rest()] == [("problem", 404)]


async def test_an_open_stream_keeps_neither_its_request_nor_what_it_has_sent(serve):
    web = await serve(app(), lambda _: Reply("Well", asyncio.Event()))
    await web.send()
    await web.ok("POST", f"{C}/handover")
    large = HI | {"input": "x" * 1_000_000}
    await web.result(await web.send(large))
    await web.running.kill(web.running.coordinators[0])  # so that the next turns wait

    encoded = json.dumps(large).encode()
    tracemalloc.start()
    try:
        async with AsyncExitStack() as stack:
            for _ in range(5):
                follower = await stack.enter_async_context(web.stream(f"{C}/events"))
                await follower.until("result"), await follower.until("result")
                await stack.enter_async_context(web.stream("/v1/turns", "POST", data=encoded, headers=STREAM))
            assert tracemalloc.get_traced_memory()[0] < 3_000_000
    finally:
        tracemalloc.stop()


async def stalled_reader(web):
    """Asks for more than the buffers between it and the gateway hold, and reads nothing."""
    await web.send()
    await web.ok("POST", f"{C}/handover")  # so that long inputs are recorded without a model
    for _ in range(4):
        await web.result(await web.send(HI | {"input": "x" * 2_000_000}))
    peer = socket.socket()
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    peer.connect(("127.0.0.1", web.role.port))
    peer.sendall(f"GET {C}/events HTTP/1.0\r\nAuthorization: Bearer {PLAIN}\r\n\r\n".encode())
    await until(lambda: gauge("turnfleet_gateway_streams") == 1)
    return peer


async def test_a_slow_reader_slows_nobody_and_loses_nothing(serve):
    web = await serve(app())
    with await stalled_reader(web) as peer:
        assert shown(await web.events(f"{await web.send(at=C + '2')}/events")) == "Hello."
        last = (await web.send(HI | {"input": "the last word"}))[-24:]

        reader, writer = await asyncio.open_connection(sock=peer, limit=16 << 20)
        assert (await reader.readuntil(b"the last word")).count(b"x" * 2_000_000) == 4
        await reader.readuntil(f'"turn":"{last}","result"'.encode())
        writer.close()


async def test_peers_that_stall_are_dropped_and_a_quiet_stream_is_not(serve, monkeypatch):
    web = await serve(app(), lease_seconds=1)
    with await stalled_reader(web):
        await web.send(at=f"{C}2")
        async with web.stream(f"{C}2/events") as quiet:
            await quiet.until("result")
            head = f"POST {C}/turns HTTP/1.1\r\nAuthorization: Bearer {PLAIN}\r\n"
            peers = [await asyncio.open_connection("127.0.0.1", web.role.port) for _ in range(3)]
            for (_, writer), sent in zip(peers, ["", head, f"{head}Content-Length: 9\r\n\r\n{{"], strict=True):
                writer.write(sent.encode())
            monkeypatch.setattr(server, "STALL_SECONDS", 0)

            for reader, writer in peers:
                assert await reader.read() == b""
                writer.close()
            await until(lambda: gauge("turnfleet_slots_used", role="gateway") == 1)
            await web.running.client.send("a", "hi", conversation="c2")
            assert shown(await quiet.until("result")) == "Hello."
