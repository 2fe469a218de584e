"""However a parent or a sub-agent ends, the other does not wait for ever, and nothing is left behind."""

import pytest

from tests.composition.support import agent, asked, delegate, hanging, kill, plays, take_over
from tests.support.fleet import app, ask, call, first, until
from turnfleet import Limits, NotFound
from turnfleet.testing import Reply

BUSY = plays(
    hi=[delegate("errand", to="middle")],
    errand=[delegate("stream", "work", "ask")],
    stream=[hanging()],
    work=[Reply(call("write", "w", held=True))],
    ask=[Reply(call("pay", "p"))],
)


@pytest.fixture
def busy(fleet, bench):
    """A turn with three grandchildren: one streams, one runs a write, and one waits for a person."""

    async def start(**settings):
        helper = agent("helper", bench.tool("write"), bench.tool("pay", approval=True))
        running = await fleet(app(subagents=[agent("middle", subagents=[helper])]), BUSY, **settings)
        turn = await running.client.send("a", "hi", conversation="doomed")
        await first(turn, "approval_requested")
        await bench.reached("+w")
        await until(lambda: asked(running, "stream"))
        return running, turn

    return start


def keys_of(running, server, conversation):
    """Those that are named after it, and those that list it."""
    redis, name = server.client, conversation.encode()
    readers = {b"zset": lambda key: redis.zrange(key, 0, -1), b"hash": redis.hvals, b"set": redis.smembers}
    return [
        key
        for key in redis.keys(f"{running.settings.namespace}:*")
        if any(name in each for each in (key, *readers.get(redis.type(key), lambda key: ())(key)))
    ]


async def test_a_cancel_reaches_every_level_and_the_result_names_the_write_that_had_begun(busy, bench):
    running, turn = await busy()
    await turn.cancel()
    result = await turn.result()

    assert result.status == "cancelled" and [each.input["label"] for each in result.unknown_calls] == ["w"]
    assert result.usage.output_tokens > asked(running, "hi")[0].usage["output_tokens"]
    await bench.reached("!w")
    await until(lambda: running.api.open_streams == 0)
    assert await running.client.approvals() == []
    assert (await ask(running, "again", conversation="doomed")).status == "completed"


async def test_a_cancel_while_no_coordinator_lives_is_obeyed_by_the_next(busy):
    running, turn = await busy()
    await kill(running, running.coordinators[0])
    served = running.api.served
    await turn.cancel()
    await running.add_coordinator()
    assert ((await turn.result()).status, running.api.served) == ("cancelled", served)


async def test_the_parents_deadline_stops_its_sub_agents(fleet):
    hurried = app(subagents=[agent("helper")], limits=Limits(deadline=0.3))
    running = await fleet(hurried, plays(hi=[delegate("job")], job=[hanging()]))
    assert (await ask(running)).reason == "deadline"
    await until(lambda: running.api.open_streams == 0)


async def test_delete_stops_the_sub_agents_and_leaves_no_key(busy, bench, real_redis):
    running, turn = await busy(partitions=4)
    assert keys_of(running, real_redis, "doomed")
    await running.client.delete("doomed")

    with pytest.raises(NotFound):
        await turn.result()
    await bench.reached("!w")
    await until(lambda: running.api.open_streams == 0 and not running.coordinators[0].leases)
    assert keys_of(running, real_redis, "doomed") == []


async def test_sub_agents_are_kept_as_long_as_their_root_whatever_their_own_retention(fleet, real_redis):
    helper = agent("helper", limits=Limits(retention=1000))
    running = await fleet(app(subagents=[helper]), plays(hi=[delegate("job")]), lease_seconds=1)
    turn = await running.client.send("a", "hi", conversation="doomed", retention=0.05)
    await until(lambda: len(asked(running, "hi")) == 2)
    await until(lambda: not keys_of(running, real_redis, "doomed"))
    with pytest.raises(NotFound):
        await turn.result()


async def test_the_parent_goes_on_when_a_deploy_has_removed_its_sub_agent(fleet):
    running = await fleet(
        app(subagents=[agent("helper")]), plays(hi=[delegate("job")], job=[hanging()]), lease_seconds=0.2
    )
    turn = await running.client.send("a", "hi")
    await until(lambda: asked(running, "job"))
    await running.kill(running.coordinators[0])
    await running.add_coordinator(app(subagents=[agent("other")]))
    assert "ended as failed" in (await turn.result()).text


async def test_the_parent_goes_on_when_its_sub_agent_keeps_killing_coordinators(fleet):
    running = await fleet(app(subagents=[agent("helper")]), plays(hi=[delegate("job")], job=[hanging()]))
    turn = await running.client.send("a", "hi")
    for attempt in range(1, 6):
        await until(lambda attempt=attempt: len(asked(running, "job")) == attempt)
        await take_over(running)
    assert "set aside after 5 coordinators died" in (await turn.result()).text


async def test_the_parent_is_told_that_it_cannot_know_what_an_unreadable_sub_agent_did(fleet, unreadable):
    unreadable(depth=1)
    running = await fleet(app(subagents=[agent("helper")], commands=["/cost"]), plays(hi=[delegate("job")]))
    result = await ask(running)

    assert "outcome unknown" in result.text and [each.name for each in result.unknown_calls] == ["delegate"]
    assert "left out" in (await ask(running, "/cost")).text
