"""What an entry may say, and what its sender hears."""

import asyncio
import json
import re
from pathlib import Path

import pytest
import redis

from tests.admin.helpers import reaches
from tests.intake.support import Caller, check_once_and_in_order, inputs, is_gone
from tests.support.fleet import Workbench, app, call, log_of, until
from tests.support.servers import Server, acl_url, require
from turnfleet import ToolContext, tool
from turnfleet.testing import Call, Reply
from turnfleet_broker.client.admin import Selection
from turnfleet_broker.keys import partition_prefix
from turnfleet_broker.records import TurnStarted
from turnfleet_broker.relay import entry, intake

GUIDE = (Path(__file__).parents[2] / "docs/intake.md").read_text()


async def test_the_guides_example_works_with_redis_cli_as_the_guides_user(start, tmp_path):
    program, example = require("redis-cli"), re.search(r"```sh\n(.*?)```", GUIDE, re.DOTALL)[1]
    with Server(tmp_path) as server:
        url = acl_url(server, re.search(r">PASSWORD (.*)", GUIDE)[1])
        running = await start(app(name="support"), redis_url=server.url, namespace="turnfleet")
        commands = example.replace("redis-cli", f"{program} --no-auth-warning -u {url}")
        shell = await asyncio.create_subprocess_shell(commands, stdout=asyncio.subprocess.PIPE)
        id, _, _, *words = (await shell.communicate())[0].decode().splitlines()
        reply = dict(zip(words[::2], words[1::2], strict=True))

        assert (reply["entry"], reply["status"], reply["text"]) == (id, "completed", "re: Where is A17?")
        assert (await running.client.turn("c1", reply["turn"]).result()).text == json.loads(reply["result"])["text"]


def test_the_guide_names_every_field():
    assert [name for name in entry.FIELDS if f"`{name}`" not in GUIDE] == []


async def test_it_works_in_memory(start, fake_redis_url, namespace):
    running = await start(redis_url=fake_redis_url)
    with redis.Redis.from_url(fake_redis_url, protocol=2) as client:
        caller = Caller(client, namespace)
        await check_once_and_in_order(caller, running.client, caller.add_many("xy", 3), "xy")
        caller.add(agent="nobody")
        assert (await caller.replies(7))[-1]["status"] == "rejected"


async def test_an_entry_takes_the_options_of_send(start, caller):
    @tool
    async def whose(ctx: ToolContext) -> str:
        """Say whose turn this is."""
        return ctx.context["customer"]

    running = await start(app(whose), lambda r: r.results[0].text if r.step else Reply(Call("whose", {})))
    running.client = running.client.for_tenant("acme/eu")
    blocks = json.dumps([{"type": "text", "text": "Grüße"}])
    options = {"context": '{"customer": "u9"}', "labels": '{"plan": "gold"}', "hidden": '["psst"]', "retention": 60}
    caller.add(None, content=blocks, tenant="acme/eu", priority="background", tools='["whose"]', **options)

    (reply,) = await caller.replies(1)
    (started,) = await log_of(running, kind=TurnStarted)

    assert (reply["tenant"], reply["conversation"], reply["text"]) == ("acme/eu", "c", "u9")
    assert (started.priority, started.tools, started.hidden) == ("background", ("whose",), ("psst",))
    assert (await inputs(running.client, "c"))[0] == "Grüße"
    assert caller.redis.keys(f"{caller.namespace}:*:index:label:plan=gold")


async def test_without_a_conversation_each_entry_starts_one(start, caller):
    await start()
    caller.add(conversation=None)
    caller.add(conversation=None)

    assert len({reply["conversation"] for reply in await caller.replies(2)}) == 2


async def test_only_an_idempotency_key_makes_two_entries_one(start, caller):
    running = await start()
    for fields in [{"idempotency_key": "m1"}] * 2 + [{"input": "again"}] * 2:
        caller.add(**fields)

    await caller.replies(3)

    assert await inputs(running.client, "c") == ["hi", "again", "again"]


MALFORMED = [
    ({"agent": None}, "the field agent is missing"),
    ({"agent": "nobody"}, "there is no agent 'nobody'"),
    ({"input": None}, "exactly one of the fields input and content"),
    ({"input": " "}, "empty"),
    ({"input": b"\xff"}, "the field input is not UTF-8"),
    ({"converstion": "c"}, "there is no field 'converstion'"),
    ({"conversation": "c" * 257}, "257 bytes"),
    ({"tenant": ""}, "a tenant must be non-empty"),
    ({"priority": "urgent"}, "priority must be one of"),
    ({"context": "[]"}, "the field context is not the JSON"),
    ({"context": '{"a":' * 5000}, "the field context is not the JSON"),
    ({"labels": '{"no spaces": "x"}'}, "label"),
    ({"retention": "-1"}, "retention must be a positive number"),
    ({"model": "other"}, "the model 'other' is not allowed"),
]


async def test_a_malformed_entry_is_buried_and_answered_and_stops_nothing(start, caller, monkeypatch):
    monkeypatch.setattr(entry, "MAX_ENTRY_BYTES", 30_000)
    monkeypatch.setattr(intake, "MAX_ENTRY_BYTES", 30_000)
    running = await start()
    causes = {caller.add(**fields).decode(): cause for fields, cause in MALFORMED}
    causes[caller.add("x" * 40_000).decode()] = "the limit is 30,000"
    twice = "agent", "a", "input", "1", "input", "2", "reply_to", caller.reply_to
    causes[caller.redis.execute_command("XADD", caller.intake, "*", *twice).decode()] = "input is given twice"
    caller.add("fine")

    replies = {reply["entry"]: reply for reply in await caller.replies(len(causes) + 1)}
    letters = {letter["entry"]: letter for letter in caller.dead_letters()}

    assert letters.keys() == causes.keys()
    for id, cause in causes.items():
        assert cause in letters[id]["reason"]
        assert (replies[id]["status"], replies[id]["reason"]) == ("rejected", letters[id]["reason"])
    assert await inputs(running.client, "c") == ["fine"]


async def test_a_dead_letter_can_be_sent_again(start, caller):
    running = await start()
    caller.add(agent="b")
    await caller.replies(1)
    await running.drain(running.coordinators[0])
    await running.add_coordinator(app(name="b"))

    await running.client.admin.retry_dead(Selection(everything=True))

    assert [reply["status"] for reply in await caller.replies(2)] == ["rejected", "completed"]
    await caller.emptied()
    assert await inputs(running.client, "c") == ["hi"]


async def test_deleting_a_conversation_that_never_began_erases_its_dead_letters(start, caller):
    running = await start()
    caller.add(agent="nobody")
    await caller.replies(1)

    assert not await running.client.delete("c")
    assert caller.dead_letters() == []


async def test_a_reply_cannot_go_to_one_of_our_keys_or_out_of_the_namespace(start, caller, namespace):
    running = await start()
    ours = [caller.intake, f"{namespace}:{{0}}:turns", f"{namespace}:{{shared}}:offers"]
    foreign = [f"{namespace}-other:replies", namespace, f"{namespace}:", f"{namespace}:a b", f"{namespace}:a\n", ""]
    for name in ours + foreign:
        caller.add(reply_to=name)

    await caller.emptied()

    assert [letter["reason"][:16] for letter in caller.dead_letters()] == ["reply_to must be"] * len(ours + foreign)
    assert await inputs(running.client, "c") == []
    assert [key for key in caller.redis.keys(f"{namespace}*") if b"{" not in key] == [caller.intake.encode()]


async def test_a_reply_to_a_key_that_is_no_stream_is_buried_and_stops_nothing(start, caller, namespace):
    await start()
    caller.redis.set(f"{namespace}:mine", "untouched")
    caller.add(reply_to=f"{namespace}:mine")
    caller.add()

    await caller.replies(1)
    await until(caller.dead_letters)

    assert [letter["stream"] for letter in caller.dead_letters()] == ["outbox:replies"]
    assert caller.redis.get(f"{namespace}:mine") == b"untouched"


@pytest.mark.parametrize("callers_own", [False, True])
async def test_only_a_reply_stream_that_we_made_expires(start, caller, callers_own):
    await start()
    if callers_own:
        caller.redis.xgroup_create(caller.reply_to, "readers", mkstream=True)
    caller.add()

    await caller.replies(1)

    assert (caller.redis.ttl(caller.reply_to) == -1) is callers_own


async def test_a_turn_that_is_withdrawn_gets_its_reply(start, caller):
    running = await start(Workbench().app(), [Reply(call("read", "x", held=True))])
    await running.client.send("a", "first", conversation="c")
    caller.add()
    await caller.emptied()

    await running.client.cancel("c")

    assert (await caller.replies(1))[0]["status"] == "cancelled"


async def test_the_shortest_retention_loses_no_reply(start, caller):
    running = await start(lease_seconds=0.4)
    lease = partition_prefix(caller.namespace, 0, 1) + "relay"
    caller.redis.set(lease, "a relay that has died")
    caller.add(retention=0.001)
    await caller.emptied()
    await reaches(running.client, "idle")
    await running.client.send("a", "hi", conversation="later", retention=0.001)
    await until(lambda: is_gone(running.client, "later"))

    assert await running.client.exists("c")
    caller.redis.delete(lease)

    assert (await caller.replies(1))[0]["text"] == "re: hi"
    await until(lambda: is_gone(running.client, "c"))


async def test_a_retention_waits_for_a_reply_no_longer_than_two_days(start, caller):
    running, prefix = await start(lease_seconds=0.4), partition_prefix(caller.namespace, 0, 1)
    long_ago = (caller.redis.time()[0] - 2 * 86400) * 1000
    caller.redis.sadd(f"{prefix}posted:default:c", f"outbox:replies {long_ago}-0")

    await running.client.send("a", "hi", conversation="c", retention=0.001)

    await until(lambda: is_gone(running.client, "c"))
