"""The same requests, through each interface that users call. One that lacks a method is left out of its cases."""

import asyncio
import io
import json
import secrets
import sys
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, aclosing
from typing import Any

import aiohttp
import redis.asyncio

from benchmarks import rig
from tests.gateway.process import gateway_process
from turnfleet import Client, Selection, Settings, SyncClient

Input = str | list[dict[str, Any]]
TENANT = "default"
_KEY = secrets.token_hex(24)


class Interface(AsyncExitStack):
    """`ask` reads the answer as it streams, where the interface can. `ask_all` sends all, and then reads results."""

    helper: "ViaClient"
    """For setting scenes."""

    def __init__(self, fleet: rig.Fleet) -> None:
        super().__init__()
        self.fleet = fleet

    async def open(self) -> None:
        pass


def check(*statuses: str, wanted: str = "completed") -> None:
    if set(statuses) != {wanted}:
        raise RuntimeError(f"expected {wanted}, but got {set(statuses)}")


def only(conversation: str) -> Selection:
    return Selection(tenant=TENANT, conversations=[conversation])


class ViaClient(Interface):
    async def open(self) -> None:
        self.client = await self.enter_async_context(Client(self.fleet.url))
        self.fork, self.delete = self.client.fork, self.client.delete

    async def ask(self, input: Input, agent: str = rig.AGENT, conversation: str | None = None) -> None:
        turn = await self.client.send(agent, input, conversation=conversation)
        async for event in turn.events():
            if event.type == "approval_requested":
                await self.client.approve(turn.conversation, event.call_id)
            elif event.type == "tool_result":
                check(event.outcome, wanted="ok")
        check(event.result.status)

    ask_and_approve = ask

    async def ask_and_cancel(self, input: str, agent: str) -> None:
        turn = await self.client.send(agent, input)
        async for event in turn.events():
            if event.type == "message":
                await turn.cancel()
        check(event.result.status, wanted="cancelled")

    async def ask_with_history(self, history: list[dict[str, Any]]) -> None:
        check((await (await self.client.send(rig.AGENT, "hi", history=history)).result()).status)

    async def ask_all(self, inputs: list[str], agent: str = rig.AGENT, conversation: str | None = None) -> None:
        turns = await asyncio.gather(*(self.client.send(agent, each, conversation=conversation) for each in inputs))
        check(*(result.status for result in await asyncio.gather(*(turn.result() for turn in turns))))

    async def messages(self, conversation: str) -> None:
        page = await self.client.messages(conversation)
        while page.more:
            page = await self.client.messages(conversation, after=page.cursor)

    async def replay(self, conversation: str) -> None:
        last = await self.client.send(rig.AGENT, "hi", conversation=conversation)
        async with aclosing(self.client.follow(conversation)) as events:
            while (await anext(events)).turn != last.id:
                pass

    async def show(self, conversation: str) -> None:
        page = await self.client.admin.log(conversation, tenant=TENANT)
        while page.cursor:
            page = await self.client.admin.log(conversation, tenant=TENANT, after=page.cursor)

    async def export(self, conversation: str) -> bytes:
        return b"".join([line async for line in self.client.admin.export(only(conversation), with_context=True)])

    async def import_(self, lines: bytes) -> None:
        await self.client.admin.import_([lines])

    async def list(self, **conditions: Any) -> None:
        await self.client.admin.conversations(Selection(tenant=TENANT, **conditions))

    async def status(self) -> None:
        await self.client.admin.status()


class ViaSyncClient(Interface):
    """It blocks our event loop, on which nothing else has to run meanwhile."""

    async def open(self) -> None:
        self.client = self.enter_context(SyncClient(self.fleet.url))

    async def ask(self, input: Input, agent: str = rig.AGENT, conversation: str | None = None) -> None:
        turn = self.client.send(agent, input, conversation=conversation)
        for event in turn.events():
            if event.type == "approval_requested":
                self.client.approve(turn.conversation, event.call_id)
        check(event.result.status)

    ask_and_approve = ask

    async def ask_all(self, inputs: list[str], agent: str = rig.AGENT, conversation: str | None = None) -> None:
        turns = [self.client.send(agent, each, conversation=conversation) for each in inputs]
        check(*(turn.result().status for turn in turns))

    async def replay(self, conversation: str) -> None:
        last = self.client.send(rig.AGENT, "hi", conversation=conversation)
        next(event for event in self.client.follow(conversation) if event.turn == last.id)

    async def fork(self, conversation: str) -> None:
        self.client.fork(conversation)

    async def export(self, conversation: str) -> None:
        b"".join(self.client.admin.export(only(conversation), with_context=True))

    async def import_(self, lines: bytes) -> None:
        self.client.admin.import_([lines])

    async def list(self, **conditions: Any) -> None:
        self.client.admin.conversations(Selection(tenant=TENANT, **conditions))


class ViaHttp(Interface):
    async def open(self) -> None:
        settings = Settings(redis_url=self.fleet.url)
        process = await self.enter_async_context(
            gateway_process(rig.APP, settings, api_keys=f"{_KEY}={TENANT}:approve+admin+fleet")
        )
        self.fleet.pids["gateway"] = [process.pid]
        session = aiohttp.ClientSession(
            f"{process.url}/v1/",
            headers={"authorization": f"Bearer {_KEY}"},
            raise_for_status=True,
            read_bufsize=32 << 20,
        )
        self.session = await self.enter_async_context(session)

    async def call(self, method: str, path: str, **options: Any) -> Any:
        async with self.session.request(method, path, **options) as response:
            return json.loads(await response.read() or "null")

    async def events(self, method: str, path: str, **options: Any) -> AsyncGenerator[dict[str, Any]]:
        async with self.session.request(method, path, headers={"accept": "text/event-stream"}, **options) as response:
            async for line in response.content:
                if line.startswith(b"data:"):
                    yield json.loads(line[5:])

    async def ask(self, input: Input, agent: str = rig.AGENT, conversation: str | None = None) -> None:
        path = f"conversations/{conversation or secrets.token_hex(8)}"
        async for event in self.events("POST", f"{path}/turns", json={"agent": agent, "input": input}):
            if event["type"] == "approval_requested":
                await self.call("POST", f"{path}/calls/{event['call_id']}/approve", json={})
        check(event["result"]["status"])

    ask_and_approve = ask

    async def ask_all(self, inputs: list[str], agent: str = rig.AGENT, conversation: str | None = None) -> None:
        path = f"conversations/{conversation}/turns?wait=120" if conversation else "turns?wait=120"
        turns = await asyncio.gather(
            *(self.call("POST", path, json={"agent": agent, "input": each}) for each in inputs)
        )
        check(*(turn["result"]["status"] for turn in turns))

    async def messages(self, conversation: str) -> None:
        page = await self.call("GET", path := f"conversations/{conversation}/messages")
        while page["more"]:
            page = await self.call("GET", path, params={"after": page["cursor"]})

    async def replay(self, conversation: str) -> None:
        last = await self.call("POST", f"conversations/{conversation}/turns", json={"agent": rig.AGENT, "input": "hi"})
        async with aclosing(self.events("GET", f"conversations/{conversation}/events")) as events:
            while (await anext(events))["turn"] != last["id"]:
                pass

    async def fork(self, conversation: str) -> None:
        await self.call("POST", f"conversations/{conversation}/fork", json={})

    async def delete(self, conversation: str) -> None:
        await self.call("DELETE", f"conversations/{conversation}")

    async def show(self, conversation: str) -> None:
        page = await self.call("GET", path := f"admin/conversations/{conversation}/log")
        while page["cursor"]:
            page = await self.call("GET", path, params={"after": page["cursor"]})

    async def export(self, conversation: str) -> None:
        await self.call("POST", "admin/export", json={"conversations": [conversation], "with_context": True})

    async def import_(self, lines: bytes) -> None:
        await self.call("POST", "admin/import", data=io.BytesIO(lines))

    async def list(self, **conditions: Any) -> None:
        await self.call("POST", "admin/list", json=conditions)

    async def status(self) -> None:
        await self.call("GET", "admin/status")


class ViaIntake(Interface):
    async def open(self) -> None:
        self.redis = await self.enter_async_context(redis.asyncio.from_url(self.fleet.url, protocol=2))

    async def ask(self, input: Input, agent: str = rig.AGENT, conversation: str | None = None) -> None:
        await self.ask_all([input], agent, conversation)

    async def ask_all(self, inputs: list[Input], agent: str = rig.AGENT, conversation: str | None = None) -> None:
        replies, pipeline = f"turnfleet:{secrets.token_hex(8)}", self.redis.pipeline(transaction=False)
        shared = {"agent": agent, "reply_to": replies} | ({"conversation": conversation} if conversation else {})
        for each in inputs:
            given = {"input": each} if isinstance(each, str) else {"content": json.dumps(each)}
            pipeline.xadd("turnfleet:intake", shared | given)
        await pipeline.execute()
        entries = []
        while len(entries) < len(inputs):
            for _, more in await self.redis.xread({replies: entries[-1][0] if entries else 0}, block=1000):
                entries += more
        check(*(fields[b"status"].decode() for _, fields in entries))


class ViaCommands(Interface):
    async def run(self, *words: object, stdin: bytes = b"") -> bytes:
        command = [sys.executable, "-m", "turnfleet", *map(str, words)]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], asyncio.subprocess.PIPE)
        process = await asyncio.create_subprocess_exec(*command, env={"TURNFLEET_REDIS_URL": self.fleet.url}, **pipes)
        output, errors = await process.communicate(stdin)
        if process.returncode:
            raise RuntimeError(f"turnfleet {words[0]} failed: {errors.decode()[-1000:]}")
        return output

    async def ask(self, input: Input, agent: str = rig.AGENT, conversation: str | None = None) -> None:
        if isinstance(input, str):
            await self.run("send", agent, "-", "-c", conversation or secrets.token_hex(8), stdin=input.encode())
        else:
            await self.ask_all([input], agent, conversation)

    async def ask_all(self, inputs: list[Input], agent: str = rig.AGENT, conversation: str | None = None) -> None:
        file = self.fleet.folder / f"{secrets.token_hex(8)}.jsonl"
        file.write_text("\n".join(json.dumps({"input": each, "conversation": conversation}) for each in inputs))
        await self.run("send", agent, "--file", file, "--out", file.with_suffix(".out"))

    async def show(self, conversation: str) -> None:
        await self.run("show", conversation)

    async def export(self, conversation: str) -> None:
        await self.run("export", conversation, "--with-context")

    async def import_(self, lines: bytes) -> None:
        await self.run("import", "-", stdin=lines)

    async def list(self, labels: dict[str, str] | None = None, state: str = "") -> None:
        flags = [f"--label={name}={value}" for name, value in (labels or {}).items()]
        await self.run("list", *flags, *[f"--state={state}"] * bool(state))

    async def status(self) -> None:
        await self.run("status")


INTERFACES = {
    "Client": ViaClient,
    "SyncClient": ViaSyncClient,
    "HTTP": ViaHttp,
    "intake": ViaIntake,
    "CLI": ViaCommands,
    "Cluster": ViaClient,
}
