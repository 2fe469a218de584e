import asyncio
import base64

import pytest

from tests.support.fleet import all_events, app, ask, call, first, take_until
from tests.tools.images import png
from turnfleet import Agent, App, InvalidRequest, NotFound, Overloaded, UnknownAgent
from turnfleet.testing import Reply
from turnfleet_broker.namespace import Namespace


def echo(request):
    return f"re: {request.prompt}"


async def test_a_turn_sent_before_any_worker_was_up_is_kept(fleet):
    running = await fleet(app(), echo, coordinators=0, tool_workers=0)
    turn = await running.client.send("a", "early", conversation="c")

    await running.add_coordinator()

    result = await turn.result()
    assert (result.status, result.text, result.steps) == ("completed", "re: early", 1)


async def test_content_blocks_reach_the_model_as_they_were_sent(fleet):
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(png()).decode()}
    blocks = [{"type": "image", "source": source}, {"type": "text", "text": 'What is "this"?\n\\ \0 🙂'}]
    running = await fleet(app(), ["A dot."])

    await ask(running, blocks)

    assert (await running.client.messages("c")).messages[0].content == blocks
    sent = running.api.requests[0].messages[0]["content"]
    assert [{name: block[name] for name in block.keys() - {"cache_control"}} for block in sent] == blocks


async def test_the_same_idempotency_key_gives_the_same_turn_before_and_after_its_end(fleet):
    running = await fleet(app(), echo)

    def send(text, conversation="c"):
        return running.client.send("a", text, conversation=conversation, idempotency_key="k")

    turns = await asyncio.gather(*(send("once") for _ in range(5)))
    result = await turns[0].result()
    turns.append(await send("other words"))

    assert len({turn.id for turn in turns}) == 1
    assert [await turn.result() for turn in turns] == [result] * 6
    assert (await all_events(turns[-1]))[0].input.text == "once"
    assert running.api.served == 1
    assert (await (await send("elsewhere", "d")).result()).text == "re: elsewhere"


async def test_without_a_conversation_each_send_begins_one_unless_its_key_repeats(fleet):
    client = (await fleet(app(), coordinators=0, tool_workers=0)).client

    turns = [await client.send("a", "hi", idempotency_key=key) for key in (None, None, "k", "k")]

    assert len({turn.conversation for turn in turns}) == 3
    assert turns[2].conversation == turns[3].conversation


async def test_the_turns_of_a_conversation_run_in_order_and_one_at_a_time(fleet):
    running = await fleet(app(), echo, coordinators=2)

    turns = [await running.client.send("a", f"turn {n}", conversation="c") for n in range(5)]
    events = await take_until(running.client.follow("c"), lambda e: e.type == "result" and e.turn == turns[-1].id)

    edges = [(event.type, event.turn) for event in events if event.type in ("turn_started", "result")]
    assert edges == [(edge, turn.id) for turn in turns for edge in ("turn_started", "result")]
    assert [len(request.messages) for request in running.api.requests] == [1, 3, 5, 7, 9]


async def test_a_turn_is_found_again_by_its_ids(fleet):
    running = await fleet(app(), echo)
    sent = await running.client.send("a", "hi", conversation="c")

    assert await running.client.turn("c", sent.id).result() == await sent.result()
    for conversation, turn_id in (("c", "no such turn"), ("no such conversation", sent.id)):
        with pytest.raises(NotFound):
            await running.client.turn(conversation, turn_id).result()
        with pytest.raises(NotFound):
            await all_events(running.client.turn(conversation, turn_id))


async def test_a_misspelt_agent_raises_and_names_the_known_ones(fleet):
    running = await fleet(App([Agent(name, model="claude-sonnet-5-6") for name in ("support", "sales")]))

    with pytest.raises(UnknownAgent, match=r"'suport'.*sales, support"):
        await running.client.send("suport", "hi")


@pytest.mark.parametrize("coordinators", [0, 1])
async def test_senders_share_one_look_at_the_agents(fleet, monkeypatch, coordinators):
    client = (await fleet(app(), echo, coordinators=coordinators, tool_workers=0)).client
    looks, look = [], Namespace.agents
    monkeypatch.setattr(Namespace, "agents", lambda *arguments: looks.append(1) or look(*arguments))
    monkeypatch.setattr("turnfleet_broker.client.connections._NO_AGENTS_SECONDS", 60)

    impatient, *others = (asyncio.create_task(client.send("a", "hi")) for _ in range(5))
    await asyncio.sleep(0)
    impatient.cancel()
    await asyncio.gather(*others)
    await client.send("a", "hi")

    assert len(looks) == 1


async def test_bad_input_raises_and_stores_nothing(fleet):
    client = (await fleet(app(), coordinators=0, tool_workers=0)).client
    mistakes = [
        ({"input": ""}, "empty"),
        ({"input": " \n"}, "empty"),
        ({"input": []}, "empty"),
        ({"input": "x" * (32 * 2**20 + 1)}, "32 MB"),
        ({"input": "\ud83d"}, "surrogate"),
        ({"input": [{"type": "tool_result", "tool_use_id": "x"}]}, "tool_result"),
        ({"conversation": ""}, "conversation id"),
        ({"conversation": 7}, "conversation id"),
        ({"conversation": "é" * 129}, "258 bytes"),
        ({"conversation": "\ud83d"}, "surrogate"),
        ({"idempotency_key": ""}, "idempotency key"),
        ({"agent": "no spaces"}, "agent"),
        ({"context": {"connection": object()}}, "context"),
        ({"context": {"big": "x" * 70_000}}, "context"),
        ({"priority": "urgent"}, "priority"),
        ({"retention": -1}, "retention"),
    ]

    for mistake, complaint in mistakes:
        with pytest.raises(InvalidRequest, match=complaint):
            await client.send(**{"agent": "a", "input": "hi", "conversation": "c"} | mistake)

    assert not await client.delete("c")


async def test_a_full_queue_refuses_new_turns_but_still_knows_a_repeat(fleet):
    client = (await fleet(app(), coordinators=0, tool_workers=0, max_queued_per_conversation=1)).client
    turn = await client.send("a", "hi", conversation="c", idempotency_key="k")

    with pytest.raises(Overloaded):
        await client.send("a", "more", conversation="c")

    assert (await client.send("a", "hi", conversation="c", idempotency_key="k")).id == turn.id


async def test_deleting_in_mid_turn_stops_the_work_and_frees_the_id(fleet, bench):
    running = await fleet(bench.app(), [Reply(call("read", "a", held=True), "More", asyncio.Event()), "afresh"])
    turn = await running.client.send("a", "forget this", conversation="c")
    waiting = asyncio.create_task(turn.result())
    await first(turn, "tool_started")
    await bench.reached("+a")

    assert await running.client.delete("c")

    with pytest.raises(NotFound):
        await waiting
    await bench.reached("!a")
    assert (await running.client.messages("c")).messages == []
    assert (await ask(running, "again")).text == "afresh"
    assert b"forget this" not in running.api.requests[-1].raw
