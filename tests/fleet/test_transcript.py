import asyncio

import pytest

from tests.support.fleet import all_events, app, ask, call, first, shown, take_until
from turnfleet import InvalidRequest, tool
from turnfleet.testing import Call, Reply


def outline(messages):
    """Each block, as its text or as the call that it makes or answers."""
    marks = {"text": "{text}", "tool_use": "call {id}", "tool_result": "result {tool_use_id}"}
    return [marks[block["type"]].format(**block).replace("toolu_", "") for each in messages for block in each.content]


async def pages_of(running, **options):
    pages = [await running.client.messages("c", **options)]
    while pages[-1].more:
        pages.append(await running.client.messages("c", after=pages[-1].cursor, **options))
    return pages


async def test_a_page_that_reloads_at_any_moment_sees_everything_once(fleet, bench):
    streaming, finishing = asyncio.Event(), asyncio.Event()
    reads = call("read", "a"), call("read", "b", held=True)
    script = ["Hello.", Reply("Let me ", *reads, streaming, "look.", call("write", "c", held=True))]
    running = await fleet(bench.app(), [*script, Reply("All ", finishing, "done.")], coordinators=0)
    await running.client.send("a", "Hi", conversation="c")
    turn = await running.client.send("a", "Do it", conversation="c")
    pages = []

    async def reload_at(moment):
        await moment
        pages.append(await running.client.messages("c"))

    await reload_at(asyncio.sleep(0))
    await running.add_coordinator()
    await reload_at(first(turn, "tool_result", tool_use_id="toolu_a"))
    streaming.set()
    await reload_at(first(turn, "message"))
    bench.release("b")
    await reload_at(bench.reached("+c"))
    bench.release("c")
    await reload_at(first(turn, "text", text="All "))
    finishing.set()
    await turn.result()

    whole = (await running.client.messages("c")).messages
    assert outline(whole) == [
        *("Hi", "Hello.", "Do it"),
        *("Let me ", "call a", "call b", "look.", "call c", "result a", "result b", "result c"),
        *("All ", "done."),
    ]
    for page in pages:
        events = await take_until(
            running.client.follow("c", after=page.cursor), lambda e: e.type == "result" and e.turn == turn.id
        )
        replies = "".join(message.text for message in page.messages if message.role == "assistant")
        assert replies + shown(events) == "Hello.Let me look.All done."
        messages = [event.input for event in events if event.type == "turn_started"]
        messages += [event.message for event in events if event.type == "message"]
        results = [f"result {event.tool_use_id[-1]}" for event in events if event.type == "tool_result"]
        assert sorted(outline(page.messages + messages) + results) == sorted(outline(whole))
        rest = await running.client.messages("c", after=page.cursor)
        assert outline(page.messages + rest.messages) == outline(whole)


async def test_a_page_from_an_event_in_mid_reply_does_not_show_that_reply_twice(fleet, bench):
    go_on = asyncio.Event()
    running = await fleet(bench.app(), [Reply("Let me ", call("read", "a", held=True), go_on, "look."), "Done."])
    turn = await running.client.send("a", "hi", conversation="c")
    seen = await first(turn, "text", text="Let me ")
    bench.release("a")
    await first(turn, "tool_result")

    page = await running.client.messages("c", after=seen.id)
    go_on.set()

    assert page.messages == []
    assert shown(await all_events(turn, after=page.cursor)) == "look.Done."


async def test_a_discarded_reply_leaves_nothing_in_the_transcript(fleet, bench):
    lost = Reply("Never mind", call("read", "a"), call("read", "b", held=True), asyncio.Event())
    running = await fleet(bench.app(), [lost, "Hello."], drain_seconds=0)
    turn = await running.client.send("a", "hi", conversation="c")
    await bench.reached("-a", "+b")

    await running.drain(running.coordinators[0])
    await running.add_coordinator()

    assert shown(await all_events(turn)) == "Hello."
    assert outline((await running.client.messages("c")).messages) == ["hi", "Hello."]


async def test_pages_join_up_and_keep_a_reply_with_its_results(fleet, bench):
    def script(request):
        return "Done." if request.step == 2 else Reply(call("read", f"{request.prompt}{request.step}"))

    running = await fleet(bench.app(), script)
    for text in "xy":
        await ask(running, text)
    whole = await running.client.messages("c")

    assert (len(whole.messages), whole.more) == (12, False)
    for limit in (2, 3, 5):
        pages = await pages_of(running, limit=limit)
        assert [message for page in pages for message in page.messages] == whole.messages
        assert all(0 < len(page.messages) <= limit for page in pages)
        assert not any(outline(page.messages)[0].startswith("result") for page in pages)
    for limit in (0, 1001):
        with pytest.raises(InvalidRequest, match="limit"):
            await running.client.messages("c", limit=limit)


async def test_a_page_ends_at_about_four_megabytes(fleet):
    @tool
    async def dump() -> str:
        return "x" * (2 << 20)

    running = await fleet(app(dump), [*(Reply(Call("dump", id=f"toolu_{label}")) for label in "abc"), "Done."])
    await ask(running)

    pages = await pages_of(running)

    assert [outline(page.messages) for page in pages] == [
        ["hi", "call a", "result a", "call b", "result b"],
        ["call c", "result c", "Done."],
    ]
