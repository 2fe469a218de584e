import asyncio

import pytest

from tests.support.fleet import all_events, app, ask, call, log_of
from turnfleet import InvalidRequest, NotFound
from turnfleet.testing import Reply

ODD_IDS = ["a", "A", "a:b", "a%3Ab", "{a}", "}{", "a b", "a+b", "a/b", "..", "*", '"\\', "a\nb", "\0", "🙂", "é" * 128]


def echo(request):
    return f"re: {request.prompt}"


async def test_a_tenant_can_neither_read_nor_touch_the_conversation_of_another(fleet):
    go_on = asyncio.Event()
    running = await fleet(app(), lambda request: Reply(go_on, echo(request)))
    ours, theirs = running.client.for_tenant("ours"), running.client.for_tenant("theirs")
    turn = await ours.send("a", "private", conversation="c", idempotency_key="k")

    with pytest.raises(NotFound):
        await theirs.turn("c", turn.id).result()
    with pytest.raises(NotFound):
        await theirs.cancel("c")
    assert not await theirs.delete("c")
    assert (await theirs.messages("c")).messages == []
    namesake = await theirs.send("a", "public", conversation="c", idempotency_key="k")
    go_on.set()

    assert [(await each.result()).text for each in (turn, namesake)] == ["re: private", "re: public"]
    assert [len(request.messages) for request in running.api.requests] == [1, 1]


async def test_odd_ids_work_and_never_collide(fleet, bench):
    running = await fleet(bench.app(), lambda r: echo(r) if r.step else Reply(call("read", r.prompt)), partitions=2)
    places = [("t", id) for id in ODD_IDS] + [("t:a", "b"), ("{t}", "a"), ("🙂 /", "a")]

    turns = [
        await running.client.for_tenant(tenant).send("a", str(number), conversation=id, idempotency_key=id)
        for number, (tenant, id) in enumerate(places)
    ]

    for number, (turn, (tenant, id)) in enumerate(zip(turns, places, strict=True)):
        assert (await turn.result()).text == f"re: {number}"
        [ctx] = bench.contexts[str(number)]
        assert (ctx.tenant, ctx.conversation, turn.conversation) == (tenant, id, id)
    assert all(request.first_prompt == request.prompt for request in running.api.requests)
    with pytest.raises(InvalidRequest, match="tenant"):
        running.client.for_tenant("")


async def test_context_reaches_tools_and_nothing_else(fleet, bench, caplog):
    caplog.set_level("DEBUG", "turnfleet")
    running = await fleet(bench.app(), [Reply(call("read", "a"), call("write", "b", fails=True)), "Done."])
    context = {"customer": "top-secret", "lines": "one\ntwo", "limits": [1, 2.5, None]}

    turn = await running.client.send("a", "hi", conversation="c", context=context)
    events = await all_events(turn)

    assert bench.contexts["a"][0].context == bench.contexts["b"][0].context == context
    requests = [(request.raw, dict(request.headers)) for request in running.api.requests]
    lines = [vars(line) for line in caplog.records]
    for seen in (events, requests, lines, await running.client.messages("c"), await log_of(running)):
        assert seen and "top-secret" not in repr(seen)


async def test_context_holds_from_its_own_turn_until_another_is_sent(fleet, bench):
    running = await fleet(bench.app(), lambda r: "Done." if r.step else Reply(call("read", r.prompt)), coordinators=0)
    for label, context in zip("abcd", (None, {"user": 1}, None, {"user": 2}), strict=True):
        await running.client.send("a", label, conversation="c", context=context)

    await running.add_coordinator()
    await ask(running, "e", context={})

    assert [bench.contexts[label][0].context for label in "abcde"] == [{}, {"user": 1}, {"user": 1}, {"user": 2}, {}]
