import asyncio
import json
import sys
from pathlib import Path

import psutil

from tests.support.fleet import ask, first, until
from turnfleet import ToolContext
from turnfleet.testing import Call, Reply
from turnfleet_tools.mcp import McpServer

HERE = Path(__file__).parent


def plain(name="s", args=(), **options):
    return McpServer(name, command=sys.executable, args=["-I", "-S", HERE / "plain_server.py", *args], **options)


class Caller(ToolContext):
    """The context of a call whose questions are kept, and answered once `reply` is called."""

    def __init__(self):
        super().__init__()
        self.questions = []
        self._answer = asyncio.get_running_loop().create_future()

    def reply(self, answer):
        self._answer.set_result(answer)
        return self

    async def ask(self, message, schema):
        self.questions.append(message)
        return await self._answer


class Served:
    """A server as a tool worker holds it. `tools` is its latest offer, without the prefix."""

    def __init__(self, server):
        self.tools = {}
        self._prefix = f"{server.name}__"
        self.task = asyncio.create_task(server.serve(self._offered))

    def _offered(self, tools):
        self.tools = {tool.name.removeprefix(self._prefix): tool for tool in tools}

    async def call(self, name, ctx=None, /, **arguments):
        tool = self.tools[name]
        return await tool.invoke(ctx or Caller(), tool.parse(json.dumps(arguments).encode()))

    async def json(self, name, ctx=None, /, **arguments):
        return json.loads(await self.call(name, ctx, **arguments))

    async def begin(self, name, ctx=None, /, **arguments):
        """Start a call, and return its task once the server has been heard from."""
        ctx = ctx or Caller()
        task = asyncio.create_task(self.call(name, ctx, **arguments))
        await until(lambda: ctx.reported or ctx.questions or (task.done() and task.result()))
        return task


async def cancel(*tasks):
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def calling(name, **input):
    """A script that answers "go" by calling this tool, and then repeats its result."""

    def script(request):
        if request.prompt != "go":
            return "ok"
        return request.results[0].text if request.step else Reply(Call(name, input))

    return script


async def offered(running, name):
    """Wait until the model is offered this tool."""

    async def is_offered():
        await ask(running, "ready?", conversation="probe")
        return name in running.api.requests[-1].tools

    await until(is_offered, timeout=60)


async def answered(running, turn, answer):
    question = await first(turn, "input_requested")
    await running.client.respond("c", question.request_id, answer)
    return question
