import asyncio

import pytest
import redis

from tests.support.fleet import all_events, app, ask, first, shown, take_until, until
from turnfleet import InvalidRequest, ToolContext, tool
from turnfleet.testing import Call, Reply, Thinking


@tool
async def pack(ctx: ToolContext, parcel: str) -> str:
    ctx.progress("taping")
    return f"{parcel} packed"


def script(request):
    if request.step == 0:
        return Reply(Thinking("They want it packed."), "Packing ", "it 📦 now.", Call("pack", {"parcel": "A17"}))
    return Reply("It is packed, ", "señor.", chunk=4, delay=0.01)


TEXT = "Packing it 📦 now.It is packed, señor."


def story(events):
    """What the events say, however the text was cut into deltas."""
    told = []
    for event in events:
        if event.type not in ("text", "thinking"):
            told.append((event.type, event.id))
        elif told and told[-1][0] == event.type:
            told[-1] = (event.type, told[-1][1] + event.text)
        else:
            told.append((event.type, event.text))
    return told


def expire_live_streams(running):
    with redis.Redis.from_url(running.settings.redis_url, protocol=2) as server:
        keys = server.keys(f"{running.settings.namespace}:*:live:*")
        assert all(0 < server.ttl(key) <= 600 for key in keys)
        assert server.delete(*keys)


async def test_events_tell_the_turn_from_its_input_to_its_result(fleet):
    running = await fleet(app(pack), script)
    turn = await running.client.send("a", "Pack A17")

    events = await all_events(turn)

    assert [kind for kind, _ in story(events)] == [
        *("turn_started", "thinking", "text", "message"),
        *("tool_started", "tool_progress", "tool_result"),
        *("text", "message", "result"),
    ]
    latest = {event.type: event for event in events}
    started, progress, ended = latest["tool_started"], latest["tool_progress"], latest["tool_result"]
    assert (latest["turn_started"].agent, latest["turn_started"].input.text) == ("a", "Pack A17")
    assert (started.name, started.input, progress.text) == ("pack", {"parcel": "A17"}, "taping")
    assert (ended.content, ended.is_error) == ("A17 packed", False)
    assert started.call_id == progress.call_id == ended.call_id
    assert latest["result"].result == await turn.result()
    assert latest["result"].result.text == latest["message"].message.text == "It is packed, señor."
    assert "".join(event.text for event in events if event.type == "text") == TEXT
    assert {event.turn for event in events} == {turn.id}
    assert len({event.id for event in events}) == len(events)


async def test_text_is_shown_while_the_reply_is_still_streaming(fleet):
    go_on = asyncio.Event()
    running = await fleet(app(), [Reply("First", go_on, " and last")])
    turn = await running.client.send("a", "hi")

    seen = await first(turn, "text", text="First")
    go_on.set()

    assert shown(await all_events(turn, after=seen.id)) == " and last"


async def test_resuming_from_any_event_gives_exactly_the_rest(fleet):
    running = await fleet(app(pack), script)
    turn = await running.client.send("a", "Pack A17", conversation="c")
    events = await all_events(turn)
    await ask(running, "And another")

    for position, event in enumerate(events):
        assert await all_events(running.client.turn("c", turn.id), after=event.id) == events[position + 1 :]


async def test_a_reader_that_reconnects_after_every_event_misses_nothing(fleet):
    running = await fleet(app(pack), script)
    turn = await running.client.send("a", "Pack A17")

    events = await take_until(turn.events(), bool)
    while events[-1].type != "result":
        events += await take_until(turn.events(after=events[-1].id), bool)

    assert events == await all_events(turn)


async def test_once_the_deltas_have_expired_a_reader_still_gets_all_the_text_from_any_event(fleet):
    running = await fleet(app(pack), script)
    turn = await running.client.send("a", "Pack A17")
    events = await all_events(turn)

    expire_live_streams(running)

    late = await all_events(turn)
    assert story(late) == story(event for event in events if event.type != "tool_progress")
    for seen in (events, late):
        for position, event in enumerate(seen):
            assert shown(seen[: position + 1] + await all_events(turn, after=event.id)) == TEXT


async def test_a_reader_that_falls_far_behind_catches_up(fleet):
    @tool
    async def count(ctx: ToolContext) -> None:
        for number in range(100):
            ctx.progress(f"{number:4000}")

    running = await fleet(app(count), [Reply(*(Call("count") for _ in range(2))), "Counted."])
    turn = await running.client.send("a", "hi")
    reader = turn.events()
    events = [await anext(reader)]

    await turn.result()
    events += [event async for event in reader]

    assert [int(event.text) for event in events if event.type == "tool_progress"] == [*range(100)] * 2
    assert shown(events) == "Counted."


async def test_follow_waits_for_a_conversation_and_goes_on_across_its_turns(fleet):
    running = await fleet(app(pack), script)
    events = []

    async def listen():
        async for event in running.client.follow("c"):
            events.append(event)

    listening = asyncio.create_task(listen())
    turns = [await running.client.send("a", text, conversation="c") for text in ("one", "two")]
    await until(lambda: sum(event.type == "result" for event in events) == 2)
    listening.cancel()

    own = await all_events(turns[0]) + await all_events(turns[1])
    # That the second is queued is said in the middle of the first.
    assert [each for each in events if each.type != "status"] == [each for each in own if each.type != "status"]
    for position, event in enumerate(events[:-1]):
        rest = await take_until(running.client.follow("c", after=event.id), lambda each: each.id == events[-1].id)
        assert rest == events[position + 1 :]


async def test_text_that_is_no_event_id_is_refused(fleet):
    running = await fleet(app(), ["hello"])
    turn = await running.client.send("a", "hi", conversation="c")

    for after in ("", "latest", "1-2.x", "1-2.-3", "1-2.\ud83d", "0-0.0.0-0.\ud83d", "9" * 300 + "-0", 7):
        with pytest.raises(InvalidRequest):
            await all_events(turn, after)
        with pytest.raises(InvalidRequest):
            await running.client.messages("c", after=after)
