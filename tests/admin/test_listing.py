import asyncio

import pytest

from tests.admin.helpers import EVERYTHING, as_line, ids, named, reaches
from tests.support.fleet import app, ask, call
from turnfleet import Agent, Client, InvalidRequest, NotFound, Selection
from turnfleet.testing import Call, Fault, Reply
from turnfleet_broker import records


def empty(conversation, created_ms, **more):
    member = {"created_ms": created_ms, "number": 0, "log": []}
    return as_line(
        {"version": 1, "tenant": "default", "id": conversation, "with_context": True, "conversation": member, **more}
    )


async def test_a_selection_is_all_of_its_conditions(client):
    acme = client.for_tenant("acme/ü")
    await client.send("a", "hi", conversation="one", labels={"customer": "u 9"})
    await client.send("b", "hi", conversation="two", labels={"customer": "u 9", "plan": "pro"})
    await acme.send("a", "hi", conversation="three", labels={"customer": "u 9"})
    await acme.send("a", "hi", conversation="one", labels={"customer": "u 99"})

    async def found(**conditions):
        return sorted(await ids(client, Selection(**conditions)))

    assert await found() == ["one", "one", "three", "two"]
    assert await found(labels={"customer": "u 9"}) == ["one", "three", "two"]
    assert await found(labels={"customer": "u 9", "plan": "pro"}) == ["two"]
    assert await found(labels={"customer": "u 9"}, agent="a", tenant="acme/ü", state="queued") == ["three"]
    assert await found(conversations=["one", "two", "none"], tenant="default", agent="a") == ["one"]
    assert await found(conversations=[], tenant="default") == await found(state="idle") == []


async def test_a_conversation_keeps_every_label_and_its_forks_inherit_them(fleet):
    running = await fleet(app(), ["1", "2"])
    await ask(running, labels={"customer": "u1"})
    await ask(running, labels={"customer": "u=2"})
    await running.client.fork("c", into="copy")

    copy = await running.client.admin.conversation("copy", tenant="default")
    assert (copy.labels, copy.agent, copy.state) == ({"customer": ["u1", "u=2"]}, "a", "idle")
    assert sorted(await ids(running.client, Selection(labels={"customer": "u1"}))) == ["c", "copy"]


async def test_a_conversation_has_at_most_a_hundred_labels(client):
    for batch in range(4):
        await client.send("a", "hi", conversation="c", labels={f"l{batch}-{n}": "v" for n in range(25)})
    with pytest.raises(InvalidRequest, match="at most 100 labels"):
        await client.send("a", "hi", conversation="c", labels={"more": "v"})
    assert (await client.admin.conversation("c", tenant="default")).queued_turns == 4


@pytest.mark.parametrize("limit", [1, 7, 60, 61])
async def test_pages_are_newest_first_across_partitions_and_within_a_millisecond(client, limit):
    names = [f"{'aB_-'[n % 4]}{n}" for n in range(60)]
    await client.admin.import_(empty(name, 1000 + n // 25) for n, name in enumerate(names))

    newest_first = sorted(names, key=lambda name: (names.index(name) // 25, name), reverse=True)
    assert await ids(client, limit=limit) == newest_first
    assert await ids(client, named(*names), limit=limit) == newest_first


async def test_a_cursor_outlives_its_conversation_and_ignores_new_ones(client):
    await client.admin.import_(empty(f"c{n}", 1000) for n in range(9))
    first = await client.admin.conversations(limit=4)
    await client.delete(first.conversations[-1].id)
    await client.send("a", "hi", conversation="new")

    rest = await client.admin.conversations(after=first.cursor)
    assert [each.id for each in first.conversations + rest.conversations] == [f"c{n}" for n in range(8, -1, -1)]
    assert rest.cursor is None


async def test_a_rare_combination_is_found_beyond_what_one_script_looks_at(real_redis, namespace):
    async with Client(real_redis.url, namespace=namespace) as client:
        lines = [empty(f"c{n}", 2000 + n, labels={"xy"[n % 2]: ["1"]}) for n in range(2100)]
        await client.admin.import_([empty("both", 1000, labels={"x": ["1"], "y": ["1"]}), *lines])
        assert await ids(client, Selection(labels={"x": "1", "y": "1"})) == ["both"]


async def test_states_follow_a_turn_and_a_failure_is_found_by_its_reason(fleet, bench):
    held = asyncio.Event()
    script = [Reply(held, call("refund", "r")), Fault(400, message="Überlastet, sorry"), "Fine."]
    running = await fleet(bench.app(bench.tool("refund", approval=True)), script)
    client = running.client

    turn = await client.send("a", "hi", conversation="c")
    await reaches(client, "running")
    held.set()
    await reaches(client, "waiting")
    assert (await client.admin.conversation("c", tenant="default")).turn == turn.id
    await client.approve("c", (await client.approvals())[0].call_id)
    result = await turn.result()

    [failed] = (await client.admin.conversations(Selection(reason="überLASTET"))).conversations
    assert (failed.state, failed.last_status, failed.last_reason) == ("failed", "failed", result.reason)
    assert await ids(client, Selection(reason="something else")) == []
    await ask(running)
    assert await ids(client, Selection(state="idle")) == ["c"]
    assert await ids(client, Selection(reason="end_turn")) == []


async def test_the_log_comes_in_pages_with_its_sub_agents_and_without_context(fleet):
    script = [Reply(Call("delegate", {"agent": "helper", "prompt": "Look."})), "Found.", "Done."]
    running = await fleet(app(subagents=[Agent("helper", model="claude-sonnet-5-6", description="Helps.")]), script)
    history = [{"role": role, "content": "old"} for _ in range(520) for role in ("user", "assistant")]
    await ask(running, context={"token": "s3cret"}, history=history)
    admin = running.client.admin

    first = await admin.log("c", tenant="default")
    last = await admin.log("c", tenant="default", after=first.cursor)
    child = await admin.log("c", tenant="default", subagent=last.subagents[0])

    assert sum(isinstance(entry.record, records.Imported) for entry in first.entries + last.entries) == 1040
    assert (last.cursor, last.entries[-1].record.result.text) == (None, "Done.")
    assert (child.subagents, child.entries[-1].record.result.text) == ([], "Found.")
    assert b"s3cret" not in records.encode([first, last, child])
    for missing in ({"tenant": "other"}, {"tenant": "default", "subagent": "nope.0"}):
        with pytest.raises(NotFound):
            await admin.log("c", **missing)


@pytest.mark.parametrize(
    "conditions",
    [
        {"tenant": ""},
        {"agent": ""},
        {"agent": "a b"},
        {"reason": " "},
        {"labels": {"": "x"}},
        {"labels": {"x": ""}},
        {"state": "asleep"},
        {"conversations": "c1"},
        {"conversations": [""]},
        {"everything": "no"},
    ],
    ids=str,
)
def test_a_condition_that_says_nothing_is_refused(conditions):
    with pytest.raises(InvalidRequest):
        Selection(**conditions)


async def test_bad_arguments_are_refused(client):
    with pytest.raises(InvalidRequest, match="need a tenant"):
        await client.admin.delete(Selection(conversations=["c"]))
    for options in ({"after": "x"}, {"limit": 0}, {"limit": 1001}):
        for listing in (client.admin.conversations, client.admin.dead_letters):
            with pytest.raises(InvalidRequest):
                await listing(**options)


async def test_a_mistyped_namespace_is_not_created(real_redis, namespace):
    client = Client(real_redis.url, namespace=namespace)
    for attempt in (client.admin.status(), client.admin.conversations(), client.admin.pause(EVERYTHING)):
        with pytest.raises(NotFound, match=f"no namespace '{namespace}'"):
            await attempt
    assert (await client.admin.import_([empty("c", 1)], dry_run=True)).count == 1
    assert not (await client.admin.checkup()).exists
    await client.close()
    assert real_redis.client.keys(f"{namespace}:*") == []
