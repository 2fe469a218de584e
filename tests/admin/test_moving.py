"""Export, import into another namespace with other partitions, and going on from there."""

import asyncio
import json
from pathlib import Path

import pytest

from tests.admin import story
from tests.admin.helpers import EVERYTHING, exported, ids, named, reaches, registered, stop_workers, stored
from tests.support.fleet import all_events, app, ask, call, first, outcomes, until
from turnfleet import Limits, Permissions, Selection, TurnfleetError
from turnfleet.testing import Call, Reply
from turnfleet_broker.client.admin.archive import VERSION
from turnfleet_broker.client.admin.store import Store


async def goes_on_with_the_story(fleet, lines, **where):
    script = ["Refunded.", "It is done.", Reply(Call("whose")), "You.", "In Oslo.", "Hello again."]
    running = await fleet(story.APP, script, **{"partitions": 5, **where})
    client, api = running.client.for_tenant(story.TENANT), running.api
    report = await client.admin.import_(lines)
    assert (report.count, report.notes) == (3, [])
    assert await ids(client, Selection(labels={"customer": "u9"}, agent="a")) == [story.BUSY]

    def again(key, conversation=story.BUSY):
        return client.send("a", "A repeat.", conversation=conversation, idempotency_key=key)

    assert (await (await again("done")).result()).text == "Opened."
    [approval] = await client.approvals()
    await client.approve(approval.conversation, approval.call_id)
    assert (await (await again("waiting")).result()).text == "It is done."
    assert (await (await again("queued")).result()).text == "You."
    asking = await again("asking", "asking")
    await client.respond("asking", (await first(asking, "tool_requested")).call_id, "Oslo")
    assert (await asking.result()).text == "In Oslo."
    assert (await client.admin.retry(Selection(reason="broken"))).count == 1
    await reaches(client, "idle", "failed")

    told = [result.text for request in api.requests for result in request.results]
    assert told == ["100 cents to u9, filed in f1", "Refunded.", "u10", "Oslo"]
    assert api.rejected == []
    assert len((await client.admin.log(story.BUSY, tenant=story.TENANT)).subagents) == 2


async def test_everything_goes_on_under_another_partition_count(fleet):
    source = await fleet(story.APP, story.SCRIPT, partitions=2)
    await story.tell(source)
    await goes_on_with_the_story(fleet, await exported(source.client))


@pytest.mark.parametrize("version", range(1, VERSION + 1))
async def test_a_stored_export_opens_and_goes_on(fleet, version):
    """A sample is never made again; a new version adds one."""
    with Path(__file__).with_name(f"export-{version}.jsonl").open("rb") as file:
        await goes_on_with_the_story(fleet, file)


async def test_every_script_of_a_move_may_be_sent_twice(fleet, monkeypatch):
    source = await fleet(story.APP, story.SCRIPT)
    await story.tell(source)
    once = Store.run

    async def twice(*args, **options):
        await once(*args, **options)
        return await once(*args, **options)

    monkeypatch.setattr(Store, "run", twice)
    await goes_on_with_the_story(fleet, await exported(source.client))


async def test_the_in_memory_server_does_the_same(fleet, fake_redis_url):
    source = await fleet(story.APP, story.SCRIPT, redis_url=fake_redis_url)
    await story.tell(source)
    await goes_on_with_the_story(fleet, await exported(source.client), redis_url=fake_redis_url, partitions=2)
    assert (await source.client.admin.checkup()).exists
    assert (await source.client.admin.pause(EVERYTHING)).count == 3
    assert (await source.client.admin.resume(EVERYTHING)).count == 3
    assert (await source.client.admin.delete(EVERYTHING)).count == 3


async def test_a_round_trip_loses_nothing(fleet, client, real_redis, namespace):
    source = await fleet(story.APP, story.SCRIPT)
    await story.tell(source)
    await source.client.fork(story.BUSY, into="copy")
    await source.client.handover("copy")
    await stop_workers(source)
    lines = await exported(source.client)

    await client.admin.import_(lines)

    assert await exported(client) == lines
    redis = real_redis.client

    def fields(namespace):
        states = redis.scan_iter(f"{namespace}:*:state:acme:*", 1000)
        return {
            field.decode().partition(":")[0] for key in states for field, value in redis.hgetall(key).items() if value
        }

    assert fields(source.settings.namespace) - fields(namespace) <= {"alarm", "commits", "deaths", "fork", "hand"}


async def test_an_ordinary_export_has_no_context_and_what_is_unfinished_arrives_paused(fleet, client):
    source = await fleet(story.APP, story.SCRIPT)
    await story.tell(source)
    await source.client.send("a", "More.", conversation="asking", context={"token": "s3cret"})

    lines = await exported(source.client, with_context=False)
    assert not any(secret in line for line in lines for secret in (b"s3cret", b"u10", b'"context":', b'"assets"'))
    report = await client.admin.import_(lines)

    assert "without context" in report.notes[0]
    assert sorted(await ids(client, Selection(state="paused"))) == ["asking", story.BUSY]
    assert (await client.for_tenant(story.TENANT).messages("failed")).messages[0].text == "hi"


async def test_a_write_that_had_started_is_not_run_again_but_a_read_and_an_idempotent_one_are(fleet, bench):
    tools = bench.app(bench.tool("put", idempotent=True))
    source = await fleet(tools, lambda request: Reply(call(name := request.first_prompt, name, held=True)))
    turns = [await source.client.send("a", name, conversation=name) for name in ("read", "put", "write")]
    await bench.reached("+read", "+put", "+write")
    await stop_workers(source)
    bench.trace.clear()
    bench.release("read", "put", "write")

    target = await fleet(tools, lambda request: "Done.", partitions=3)
    await target.client.admin.import_(await exported(source.client))
    ended = [outcomes(await all_events(target.client.turn(turn.conversation, turn.id))) for turn in turns]

    assert ended == [{"read": "ok"}, {"put": "ok"}, {"write": "unknown"}]
    assert sorted(bench.trace) == ["+put", "+read", "-put", "-read"]
    assert len({ctx.idempotency_key for ctx in bench.contexts["put"]}) == 1


async def test_a_write_that_no_worker_had_taken_runs_once_after_the_move(fleet, bench):
    source = await fleet(bench.app(), [Reply(call("write", "a"), call("write", "b"))], tool_workers=0)
    turn = await source.client.send("a", "hi", conversation="c")
    await until(lambda: _queued_calls(source.client))
    await stop_workers(source)

    target = await fleet(bench.app(), ["Done."], partitions=3)
    await target.client.admin.import_(await exported(source.client))

    assert (await target.client.turn("c", turn.id).result()).text == "Done."
    assert bench.trace == ["+a", "-a", "+b", "-b"]


async def _queued_calls(client):
    return sum(each.waiting for each in (await client.admin.status()).backlog if each.stream.startswith("calls:"))


@pytest.mark.parametrize("ahead", ["read", "write"])
async def test_a_turn_that_went_on_after_the_export_repeats_no_write(fleet, bench, ahead):
    reply = Reply(call(ahead, "a", held=True), call("write", "b"), call("write", "c"))
    source = await fleet(bench.app(), [reply, "Done."])
    turn = await source.client.send("a", "hi", conversation="c")
    await first(turn, "message")
    await bench.reached("+a")
    await registered(source, 2)
    lines = await exported(source.client)
    bench.release("a")
    await turn.result()
    trace = list(bench.trace)

    target = await fleet(bench.app(), ["I cannot tell."])
    report = await target.client.admin.import_(lines)
    assert "still being worked on" in report.notes[0]
    assert await ids(target.client, Selection(state="paused")) == ["c"]
    await target.client.admin.resume(named("c"))
    result = await target.client.turn("c", turn.id).result()

    assert bench.trace == trace
    assert {each.input["label"] for each in result.unknown_calls} == {"b", "c", *["a"] * (ahead == "write")}
    assert target.api.rejected == []


async def test_a_reply_that_was_streaming_is_asked_for_again_and_a_reader_keeps_its_place(fleet):
    source = await fleet(app(), [Reply("Half", asyncio.Event())])
    turn = await source.client.send("a", "hi", conversation="c")
    seen = await first(turn, "text")
    await stop_workers(source)

    target = await fleet(app(), ["Whole."])
    await target.client.admin.import_(await exported(source.client))
    events = await all_events(target.client.turn("c", turn.id), after=seen.id)

    assert [event.type for event in events if event.type != "status"] == ["discard", "text", "message", "result"]


async def test_clocks_run_on(fleet, bench, real_redis):
    """A deadline is a moment, so a move neither forgets nor extends it."""
    refund = bench.tool("refund", approval=True)
    options = {"limits": Limits(idle_timeout=3600), "permissions": Permissions(approval_timeout=3600)}
    source = await fleet(app(refund, **options), ["Hello.", Reply(call("refund", "r"))])
    await ask(source, conversation="idle", retention=7200)
    await source.client.send("a", "hi", conversation="c")
    await reaches(source.client, "waiting")

    target = await fleet(app(refund, **options))
    await target.client.admin.import_(await exported(source.client))
    await reaches(target.client, "waiting")

    def clocks(running):
        keys = [real_redis.client.keys(f"{running.settings.namespace}:*:{name}") for name in ("timers", "expiry")]
        return [real_redis.client.zrange(key, 0, -1, withscores=True) for [key] in keys]

    assert clocks(target) == clocks(source)
    assert [len(each) for each in clocks(target)] == [2, 1]


async def test_a_pause_comes_along(client, fleet):
    await client.send("a", "hi", conversation="c")
    await client.admin.pause(Selection(agent="a"))

    target = await fleet(app(), ["Hello."])
    report = await target.client.admin.import_(await exported(client))

    assert "were paused" in report.notes[0]
    assert await ids(target.client, Selection(state="paused")) == ["c"]
    await target.client.admin.resume(EVERYTHING)
    await reaches(target.client, "idle")


async def test_a_reply_goes_to_the_stream_of_the_new_namespace(fleet, real_redis):
    source = await fleet(app(), [Reply("Half", asyncio.Event())])
    old = source.settings.namespace
    real_redis.client.xadd(f"{old}:intake", {"agent": "a", "input": "hi", "reply_to": f"{old}:answers"})
    await until(lambda: source.api.requests)
    await stop_workers(source)

    target = await fleet(app(), ["Whole."])
    await target.client.admin.import_(await exported(source.client))

    await until(lambda: "Whole." in stored(real_redis.client, target.settings.namespace).get(_answers(target), ""))


def _answers(running):
    return f"{running.settings.namespace}:answers"


async def test_a_long_log_odd_spacing_and_a_corrupt_entry_each_stay_on_their_line(fleet, client, real_redis):
    source = await fleet(app(), ["Hello."])
    history = [{"role": role, "content": "old\u2028"} for _ in range(1100) for role in ("user", "assistant")]
    await ask(source, history=history)
    [log] = real_redis.client.keys(f"{source.settings.namespace}:*:log:*")
    real_redis.client.xadd(log, {"r": '{"type":"note",\r\n"text":"x"}'}, id="9000-1")
    real_redis.client.xadd(log, {"r": b"\xff{"}, id="9001-1")
    real_redis.client.hset(log.replace(b":log:", b":state:"), mapping={"tail": "9001-1", "number": 9001})

    [line] = await exported(source.client)
    await client.admin.import_([line])

    assert line.count(b"\n") == 1
    assert [record for _, record in json.loads(line)["conversation"]["log"][-2:]] == [
        {"type": "note", "text": "x"},
        {"type": "corrupt"},
    ]
    assert json.loads((await exported(client))[0]) == json.loads(line)


async def test_an_export_does_not_pass_over_a_conversation_that_has_lost_its_log(fleet, real_redis):
    running = await fleet(app(), ["Hello."])
    await ask(running)
    real_redis.client.delete(*real_redis.client.keys(f"{running.settings.namespace}:*:log:*"))

    with pytest.raises(TurnfleetError, match="'c' of tenant 'default' is damaged"):
        await exported(running.client)
