"""Errands and assets, on a workspace that is a dict."""

import asyncio
import secrets

import pytest

from tests.support.fleet import MODEL, app, ask, until
from tests.support.proxy import Proxy
from turnfleet import Agent, InvalidRequest, NotFound, ToolContext, ToolError, Unavailable, tool
from turnfleet.testing import Call, Reply
from turnfleet_broker.keys import partition_prefix


class Store:
    def __init__(self):
        self.folders, self.failures, self.discards = {}, 0, []
        self.app = app(*(tool(each, errand=True) for each in (self.put_file, self.get_file, self.discard_folder)))

    async def put_file(self, ctx: ToolContext, path: str, data: bytes) -> None:
        self.folders.setdefault(await ctx.own("folder", secrets.token_hex(4)), {})[path] = data

    async def get_file(self, ctx: ToolContext, path: str) -> bytes:
        try:
            return self.folders[await ctx.asset("folder")][path]
        except KeyError:
            raise ToolError(f"There is no {path}.") from None

    async def discard_folder(self, ctx: ToolContext, value: str) -> None:
        self.discards.append(ctx)
        if self.failures:
            self.failures -= 1
            raise OSError("busy")
        del self.folders[value]


@tool
async def make_folder(ctx: ToolContext) -> str:
    return await ctx.own("folder", "f1")


def key(running, name):
    return partition_prefix(running.settings.namespace, 0, 1) + name


async def test_files_go_in_and_out_past_the_model_and_the_log(fleet):
    running = await fleet(Store().app, ["hello"], partitions=4)
    data = bytes(range(256)) * 1000

    await running.client.put_file("c", "a.bin", data)
    await ask(running)

    assert await running.client.get_file("c", "a.bin") == data
    assert running.api.requests[0].tools == []
    assert len((await running.client.messages("c")).messages) == 2
    with pytest.raises(InvalidRequest, match="There is no b"):
        await running.client.get_file("c", "b")
    with pytest.raises(NotFound):
        await running.client.for_tenant("other").get_file("c", "a.bin")


async def test_what_a_deleted_conversation_owned_is_discarded_however_long_that_takes(fleet, real_redis):
    store = Store()
    running = await fleet(store.app, lease_seconds=0.4)
    await running.client.put_file("gone", "a", b"1")
    await running.drain(running.tool_workers[0])
    store.failures = 2

    await running.client.delete("gone")
    await running.add_tool_worker()
    await running.client.put_file("gone", "b", b"2")

    await until(lambda: list(store.folders.values()) == [{"b": b"2"}])
    await running.client.delete("gone")
    await until(lambda: not store.folders and not real_redis.client.keys(f"{running.settings.namespace}*gone*"))


async def test_without_a_worker_an_errand_says_so_and_leaves_nothing_queued(fleet):
    store = Store()
    running = await fleet(store.app, tool_workers=0)
    with pytest.raises(InvalidRequest, match="no tool worker has offered"):
        await running.client.put_file("c", "a", b"1")
    await running.drain(await running.add_tool_worker())

    with pytest.raises(Unavailable, match="put_file"):
        await running.client.put_file("c", "a", b"1", timeout=0.05)

    await running.add_tool_worker()
    await running.client.put_file("c", "b", b"2")
    assert list(store.folders.values()) == [{"b": b"2"}]


async def test_errands_work_on_redis_in_memory(fleet, fake_redis_url):
    store = Store()
    running = await fleet(store.app, redis_url=fake_redis_url)

    await running.client.put_file("c", "a", b"1")
    assert await running.client.get_file("c", "a") == b"1"
    await running.client.delete("c")
    await until(lambda: not store.folders)


async def test_an_errand_runs_once_although_its_reply_is_lost(fleet, real_redis):
    runs = []

    @tool(errand=True)
    async def put_file(path: str, data: bytes) -> None:
        runs.append(path)

    with Proxy(real_redis.port) as proxy:
        running = await fleet(app(put_file), redis_url=proxy.url, coordinators=0)
        lost = proxy.lose_reply(b'{"path":"twice?"')
        await running.client.put_file("c", "twice?", b"1")
        await running.__aexit__()

    assert lost.is_set()
    assert runs == ["twice?"]


async def test_a_delete_ends_the_wait_for_an_errand(fleet, real_redis):
    running = await fleet(Store().app)
    await running.drain(running.tool_workers[0])
    putting = asyncio.create_task(running.client.put_file("c", "a", b"1", timeout=2))
    await until(lambda: real_redis.client.xlen(key(running, "calls:default")))

    await running.client.delete("c")

    with pytest.raises(NotFound, match="deleted"):
        await putting


async def test_an_errands_question_is_declined_as_nobody_listens(fleet):
    @tool(errand=True)
    async def put_file(ctx: ToolContext, path: str, data: bytes) -> None:
        raise ToolError(f"It got {await ctx.ask('Sure?', {'type': 'object'})}.")

    running = await fleet(app(put_file))

    with pytest.raises(InvalidRequest, match="It got None"):
        await running.client.put_file("c", "a", b"1", timeout=2)


async def test_the_model_cannot_run_a_tool_that_a_deploy_has_made_an_errand(fleet):
    async def wipe() -> str:
        return "wiped"

    running = await fleet(app(tool(wipe)), [Reply(Call("wipe")), "done"], tool_workers=0)
    await running.add_tool_worker(app(tool(wipe, errand=True)))
    await ask(running)

    assert running.api.requests[1].results[0].text.startswith("Did not run")


async def test_retention_discards_what_a_sub_agent_has_made(fleet):
    store = Store()
    store.folders["f1"] = {}
    child = Agent("maker", model=MODEL, tools=[make_folder, tool(store.discard_folder, errand=True)])
    script = [Reply(Call("delegate", {"agent": "maker", "prompt": "Go."})), Reply(Call("make_folder")), "made", "done"]
    running = await fleet(app(subagents=[child]), script, lease_seconds=0.4)

    await running.client.send("a", "hi", retention=0.01)

    await until(lambda: not store.folders)


async def test_discards_that_are_queued_at_the_same_moment_have_different_keys(fleet, real_redis):
    store = Store()
    running = await fleet(store.app, ["hello"] * 2, lease_seconds=0.4)
    for conversation in "ab":
        await running.client.put_file(conversation, "a", b"1")
        await ask(running, conversation=conversation, retention=60)
    real_redis.client.zadd(key(running, "expiry"), {"default:a": 0, "default:b": 0})

    await until(lambda: not store.folders)

    assert len({ctx.idempotency_key for ctx in store.discards}) == 2


async def test_a_discard_cannot_reach_the_assets_of_a_namesake(fleet):
    store, seen = Store(), []

    @tool(errand=True)
    async def discard_folder(ctx: ToolContext, value: str) -> None:
        try:
            seen.append(await ctx.asset("folder"))
        except ToolError:
            seen.append("refused")

    putter = app(tool(store.put_file, errand=True))
    running = await fleet(putter, lease_seconds=0.4)
    await running.client.put_file("c", "a", b"1")
    await running.client.delete("c")
    await running.client.put_file("c", "b", b"2")

    await running.add_tool_worker(app(discard_folder))

    await until(lambda: seen)
    assert seen == ["refused"]


async def test_a_failing_discard_holds_no_slot_between_its_tries(fleet, real_redis):
    store = Store()
    running = await fleet(store.app, coordinators=0)
    await running.client.put_file("c", "a", b"1")
    await running.drain(running.tool_workers[0])
    store.failures = 1000
    await running.client.delete("c")

    worker = await running.add_tool_worker()

    await until(lambda: store.discards and not worker.leases, timeout=2)
    assert real_redis.client.xlen(key(running, "calls:default")) == 0


async def test_a_discard_outlasts_a_deploy_that_lacks_its_tool(fleet, real_redis):
    store = Store()
    running = await fleet(app(tool(store.put_file, errand=True)), lease_seconds=0.2)
    await running.client.put_file("c", "a", b"1")
    await running.client.delete("c")
    await until(lambda: real_redis.client.xlen(key(running, "calls:default")) == 0)

    await running.add_tool_worker(store.app)

    await until(lambda: not store.folders, timeout=5)


async def test_a_discard_that_kills_its_workers_is_left_in_the_dead_letters(fleet, real_redis):
    @tool(errand=True)
    async def discard_folder(value: str) -> None:
        await asyncio.Event().wait()

    running = await fleet(app(make_folder, discard_folder), [Reply(Call("make_folder")), "done"], lease_seconds=0.2)
    await ask(running)
    await running.client.delete("c")

    def dead_letters():
        return real_redis.client.xrange(key(running, "dead"))

    async with asyncio.timeout(10):
        while not dead_letters():
            await until(lambda: running.tool_workers[-1].leases or dead_letters())
            await running.kill(running.tool_workers[-1])
            await running.add_tool_worker()

    assert 'discard_folder {"value":"f1"}' in str(dead_letters())


async def test_an_asset_that_was_stored_is_confirmed_also_after_its_call_has_ended(fleet):
    """The repeat after a lost reply must not say otherwise, or the tool would remove what is on record."""
    contexts = []

    @tool
    async def make(ctx: ToolContext) -> None:
        contexts.append(ctx)
        await ctx.own("folder", "f1")

    running = await fleet(app(make), [Reply(Call("make")), "done"])
    await ask(running)

    assert await contexts[0].own("folder", "f1") == "f1"
    with pytest.raises(ToolError, match="ended"):
        await contexts[0].own("other", "f2")
