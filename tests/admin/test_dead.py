import asyncio
import json

import pytest

from tests.admin.helpers import EVERYTHING, ids, reaches
from tests.support.fleet import app, ask, until
from turnfleet import InvalidRequest, NotFound, Selection, ToolContext, tool
from turnfleet_broker.keys import partition_prefix


async def rejected(running, redis, *entries):
    intake = f"{running.settings.namespace}:intake"
    for entry in entries:
        redis.xadd(intake, entry)
    await until(lambda: not redis.xlen(intake))


async def letters(running, selection=EVERYTHING, limit=100):
    found, after = [], None
    while True:
        page = await running.client.admin.dead_letters(selection, after=after, limit=limit)
        found += page.letters
        if not (after := page.cursor):
            return found


async def test_letters_are_paged_newest_first_selected_and_shown_without_context(fleet, real_redis):
    running = await fleet(app(), partitions=3)
    entries = [{"agent": "b", "input": "x" * 999, "conversation": f"c{n}", "tenant": f"t{n % 2}"} for n in range(30)]
    odd = {"input": "hi", "context": '{"a": "s3cret"}', "contxt": "s3cret", "labels": '{"customer": "u9"}'}
    await rejected(running, real_redis.client, *entries, odd)

    everything = await letters(running)
    assert await letters(running, limit=4) == everything
    assert len({letter.id for letter in everything}) == (await running.client.admin.status()).dead_letters == 31
    assert [letter.at for letter in everything] == sorted((letter.at for letter in everything), reverse=True)
    assert "s3cret" not in repr(everything)
    assert "x" * 201 not in repr(everything)
    assert len(await letters(running, Selection(tenant="t1", agent="b", reason="NO AGENT"))) == 15
    [letter] = await letters(running, Selection(labels={"customer": "u9"}))
    assert (letter.stream, letter.tenant, letter.retryable) == ("intake", "default", True)


async def test_rejected_entries_become_turns_once_and_in_order_when_their_agent_is_there(fleet, real_redis):
    running = await fleet(app(), lambda request: "Hello.")
    await rejected(running, real_redis.client, *({"agent": "b", "input": n, "conversation": "c"} for n in "123"))
    await running.kill(running.coordinators[0])
    await running.add_coordinator(app(name="b"))

    await asyncio.gather(*(running.client.admin.retry_dead(Selection(agent="b")) for _ in range(2)))
    await until(
        lambda: len(running.api.requests) == 3 and not real_redis.client.xlen(f"{running.settings.namespace}:intake")
    )
    await reaches(running.client, "idle")

    assert [each.text for each in (await running.client.messages("c")).messages if each.role == "user"] == [
        "1",
        "2",
        "3",
    ]
    assert await letters(running) == []


async def test_ids_must_exist_within_the_selection_and_some_letters_cannot_be_retried(fleet, real_redis):
    running = await fleet(app())
    await rejected(running, real_redis.client, {"agent": "a", "input": b"\xff"})
    [letter], admin = await letters(running), running.client.admin

    report = await admin.retry_dead(ids=[letter.id])
    assert (report.count, report.skipped, letter.retryable) == (0, 1, False)
    for selection, id in ((Selection(tenant="other"), letter.id), (Selection(), "1-1-0"), (Selection(), "1-1-99")):
        with pytest.raises(NotFound, match="no dead letter"):
            await admin.retry_dead(selection, ids=[id])
    with pytest.raises(InvalidRequest):
        await admin.retry_dead(ids=["-"])
    assert await letters(running) == [letter]


async def test_a_reply_that_was_given_up_is_delivered_by_a_retry(fleet, real_redis):
    running = await fleet(app(), ["Hello."])
    redis, answers = real_redis.client, f"{running.settings.namespace}:answers"
    redis.set(answers, "not a stream")
    await rejected(running, redis, {"agent": "a", "input": "hi", "reply_to": answers, "labels": '{"plan": "pro"}'})
    await until(lambda: letters(running, Selection(labels={"plan": "pro"})))
    redis.delete(answers)

    assert (await running.client.admin.retry_dead(EVERYTHING)).count == 1

    await until(lambda: "Hello." in repr(redis.xrange(answers)))
    assert await letters(running) == []


async def test_a_discard_that_was_given_up_outlives_a_delete_and_runs_again(fleet, real_redis):
    attempts = []

    @tool(errand=True)
    async def put_file(ctx: ToolContext, path: str, data: bytes) -> None:
        await ctx.own("folder", "f1")

    @tool(errand=True)
    async def discard_folder(value: str) -> None:
        attempts.append(value)
        if len(attempts) == 1:
            raise OSError("busy")

    running = await fleet(app(put_file, discard_folder), ["Hello."])
    await running.client.put_file("c", "a", b"1")
    await ask(running)
    await running.kill(running.tool_workers[0])
    await running.client.delete("c")
    redis = real_redis.client
    [key] = redis.keys(partition_prefix(running.settings.namespace, 0, 1) + "open:*")
    [(id, call)] = redis.hgetall(key).items()
    call = json.loads(call)
    call["discard"]["failures"] = 39  # hours of attempts
    redis.hset(key, id, json.dumps(call))
    await running.add_tool_worker()
    await until(lambda: letters(running))

    await running.client.admin.delete(EVERYTHING)
    [letter] = await letters(running, Selection(tenant="default"))
    await running.client.admin.retry_dead(ids=[letter.id])

    await until(lambda: attempts == ["f1", "f1"])
    assert (letter.conversation, await letters(running), await ids(running.client)) == ("c", [], [])


async def test_letters_that_make_room_for_newer_ones_are_counted(fleet, real_redis):
    running = await fleet(app())
    dead = partition_prefix(running.settings.namespace, 0, 1) + "dead"
    real_redis.client.eval("for _ = 1, 9999 do redis.call('XADD', KEYS[1], '*', 'conversation', '') end", 1, dead)

    await rejected(running, real_redis.client, *({"agent": "b", "input": n} for n in "123"))

    status = await running.client.admin.status()
    assert (status.dead_letters, status.dropped_letters) == (10_000, 2)
