"""Errands and assets, on a workspace that is a dict."""

import secrets

import pytest

from tests.support.fleet import app, ask, until
from turnfleet import InvalidRequest, NotFound, ToolContext, ToolError, Unavailable, tool


class Store:
    def __init__(self):
        self.folders, self.failures = {}, 0
        self.app = app(*(tool(each, errand=True) for each in (self.put_file, self.get_file, self.discard_folder)))

    async def put_file(self, ctx: ToolContext, path: str, data: bytes) -> None:
        self.folders.setdefault(await ctx.own("folder", secrets.token_hex(4)), {})[path] = data

    async def get_file(self, ctx: ToolContext, path: str) -> bytes:
        try:
            return self.folders[await ctx.asset("folder")][path]
        except KeyError:
            raise ToolError(f"There is no {path}.") from None

    async def discard_folder(self, value: str) -> None:
        if self.failures:
            self.failures -= 1
            raise OSError("busy")
        del self.folders[value]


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
    running = await fleet(store.app, lease_seconds=1)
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
