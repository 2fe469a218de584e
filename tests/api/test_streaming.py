import asyncio
import time

import anthropic
import httpx2
import pytest

from turnfleet.testing.api import Call, Cut, Fault, Pause, RawEvent, Reply, ScriptedAPI, Thinking, Unclosed

from .builders import body, create, events, post, until

SHORT = {"content_block_start": "(", "content_block_stop": ")", "message_delta": "stop_reason"}


def outline(stream):
    """One word an event, after `message_start`."""
    assert stream[0]["type"] == "message_start"
    return " ".join(
        event["delta"]["type"].removesuffix("_delta")
        if event["type"] == "content_block_delta"
        else SHORT.get(event["type"], event["type"])
        for event in stream[1:]
    )


END = "stop_reason message_stop"


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (Reply(), END),
        (Reply("abcde", chunk=2), f"( text text text ) {END}"),
        (Reply(Thinking("a"), Thinking("")), f"( thinking signature ) ( signature ) {END}"),
        (Reply(Call("look"), Call("look", {"x": 1})), f"( input_json ) ( input_json input_json ) {END}"),
        (Reply({"type": "hologram"}, RawEvent("novelty", x=1)), f"( ) novelty {END}"),
        (Reply(Unclosed(Thinking("a")), Unclosed("b")), f"( thinking ( text {END}"),
        (Reply(Pause(0.005, ping_every=0.002)), f"ping ping {END}"),
        (Reply("a", Cut(), "b"), "( text )"),
        (Reply(Unclosed("a"), Fault(), "b"), "( text error"),
    ],
)
async def test_parts_become_events(serve, reply, expected):
    _, client = await serve([reply])
    assert outline(await events(client)) == expected


@pytest.mark.parametrize("stream", [False, True])
async def test_the_sdk_gets_the_whole_message(serve, stream):
    said = "héllo 😀 " * 3000
    api, client = await serve([Reply(Thinking("hm"), said, Call("look", {"x": "é"}, id="a"))])
    if stream:
        async with client.messages.stream(**body()) as reply:
            message = await reply.get_final_message()
    else:
        message = await client.messages.create(**body())
    thinking, text, call = message.content
    assert (thinking.thinking, text.text, call.id, call.name, call.input) == ("hm", said, "a", "look", {"x": "é"})
    assert message.stop_reason == "tool_use"
    assert message.usage.output_tokens == api.requests[0].usage["output_tokens"] == 9003


async def test_bad_content_is_sent_as_written(serve):
    _, client = await serve([Reply("\ud83d", Call("look", '{"x": "cut'))])
    deltas = [event["delta"] for event in await events(client) if event["type"] == "content_block_delta"]
    assert [delta.get("text") or delta["partial_json"] for delta in deltas] == ["\ud83d", "", '{"x": "cut']


async def test_the_ending_can_be_scripted(serve):
    usage = {"output_tokens": 9, "cache_creation_input_tokens": 7}
    api, client = await serve([Reply(stop_reason="refusal", stop_details={"category": "cyber"}, usage=usage)])
    _, end, _ = await events(client)
    assert end["delta"] == {"stop_reason": "refusal", "stop_sequence": None, "stop_details": {"category": "cyber"}}
    assert end["usage"] == api.requests[0].usage
    assert end["usage"] == {
        "input_tokens": 1,
        "cache_read_input_tokens": 0,
        "cache_creation": {"ephemeral_5m_input_tokens": 7, "ephemeral_1h_input_tokens": 0},
        **usage,
    }


async def test_a_reused_reply_gives_new_call_ids(serve):
    _, client = await serve([Reply(Call("look"))] * 2)
    first, second = await create(client, body()), await create(client, body())
    assert first["content"][0]["id"] != second["content"][0]["id"]


async def test_delays_and_pauses_take_their_time(serve):
    _, client = await serve([Reply("abc", Pause(0.03), chunk=1, delay=0.02)])
    started = time.monotonic()
    await events(client)
    assert time.monotonic() - started >= 0.065


@pytest.mark.parametrize(("stream", "status"), [(True, 200), (False, 529)])
async def test_a_fault_in_a_reply_reaches_the_sdk(serve, stream, status):
    _, client = await serve([Reply("a", Fault())])
    with pytest.raises(anthropic.APIStatusError) as caught:
        async for _ in await client.messages.create(**body(stream=stream)):
            pass
    assert (caught.value.status_code, caught.value.type) == (status, "overloaded_error")


@pytest.mark.parametrize("read", [events, lambda client: create(client, body())], ids=["stream", "whole"])
async def test_an_unclean_cut_breaks_the_connection(serve, read):
    api, client = await serve([Reply("a", Cut(clean=False))])
    with pytest.raises((anthropic.APIConnectionError, httpx2.TransportError)):
        await read(client)
    assert api.open_streams == 0


async def test_a_reply_that_cannot_be_sent_is_noted(serve):
    api, client = await serve([Reply(Call("look", {"x": object()}))])
    with pytest.raises((anthropic.APIConnectionError, httpx2.TransportError)):
        await events(client)
    assert "could not be sent" in api.rejected[0]


async def test_an_event_holds_the_stream(serve):
    go_on = asyncio.Event()
    api, client = await serve([Reply("before", go_on, "after")])
    async with client.messages.stream(**body()) as stream:
        assert await anext(stream.text_stream) == "before"
        assert api.open_streams == 1
        go_on.set()
        assert [text async for text in stream.text_stream] == ["after"]
    assert api.open_streams == 0


async def test_hanging_up_ends_a_held_stream_and_bills_what_was_sent(serve):
    api, client = await serve([Reply("x" * 40, asyncio.Event(), "never")])
    response = await post(client, body(stream=True), stream=True)
    assert api.open_streams == 1
    await response.aclose()
    await until(lambda: api.open_streams == 0)
    assert api.requests[0].usage["output_tokens"] == 10


async def test_hanging_up_cancels_a_waiting_script(serve):
    api, client = await serve(lambda request: asyncio.Event().wait())
    caller = asyncio.create_task(events(client))
    await until(lambda: api.open_streams == 1)
    caller.cancel()
    await until(lambda: api.open_streams == 0)
    assert api.rejected == []


async def test_leaving_does_not_wait_for_a_held_stream():
    async with httpx2.AsyncClient(headers={"x-api-key": "key"}, trust_env=False) as http, asyncio.timeout(10):
        async with ScriptedAPI([Reply(asyncio.Event())]) as api:
            await http.send(http.build_request("POST", f"{api.url}/v1/messages", json=body(stream=True)), stream=True)
            assert api.open_streams == 1
        assert api.open_streams == 0
