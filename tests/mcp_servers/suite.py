"""`make test-mcp`: the reference servers from npm, and a server on the official Python SDK."""

import asyncio
import os
import socket
import subprocess
import sys

import PIL.Image
import pytest

from tests.mcp_servers.support import HERE, Caller, answered, calling, cancel, offered
from tests.support.fleet import app, ask, until
from turnfleet import Image, ToolError
from turnfleet_tools.context import OutcomeUnknown
from turnfleet_tools.mcp import McpServer

NPM = HERE.parents[1] / ".tools/mcp-servers/node_modules/@modelcontextprotocol"
EVERYTHING = NPM / "server-everything/dist/index.js"
FILESYSTEM = NPM / "server-filesystem/dist/index.js"
SDK = HERE / "sdk_server.py"
SLOW = "trigger-long-running-operation"


class HttpServer:
    def __init__(self, *command):
        with socket.create_server(("127.0.0.1", 0)) as spare:
            self._port = spare.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}/mcp"
        self._command = command

    async def start(self):
        env = {"PATH": os.environ["PATH"], "PORT": str(self._port)}
        self._process = subprocess.Popen(self._command, env=env, stdout=subprocess.DEVNULL)
        await until(self._listens, timeout=60)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0


@pytest.fixture
async def over_http():
    servers = []

    async def start(*command):
        servers.append(HttpServer(*command))
        await servers[-1].start()
        return servers[-1]

    yield start
    for server in servers:
        server.kill()


@pytest.fixture
async def everything_over_http(over_http):
    return await over_http("node", "--require", HERE / "loopback.cjs", EVERYTHING, "streamableHttp")


@pytest.fixture(params=["stdio", "http"])
def everything(request):
    if request.param == "stdio":
        return McpServer("e", command="node", args=[EVERYTHING], trusted=True)
    return McpServer("e", url=request.getfixturevalue("everything_over_http").url, trusted=True)


@pytest.fixture(params=["stdio", "http"])
async def sdk(request, over_http):
    """Where to find it, as options of McpServer."""
    if request.param == "stdio":
        return {"command": sys.executable, "args": [SDK]}
    return {"url": (await over_http(sys.executable, SDK)).url}


async def test_everything_gives_text_images_structure_and_progress(everything, serve):
    served, caller = await serve(everything), Caller()

    assert await served.call("echo", message="héllo") == "Echo: héllo"
    assert served.tools["echo"].traits({}).read_only
    assert [p.data[1:4] for p in await served.call("get-tiny-image") if isinstance(p, Image)] == [b"PNG"]
    assert "temperature" in await served.json("get-structured-content", location="Chicago")
    assert "[Link to " in await served.call("get-resource-links", count=1)
    assert "completed" in await served.call(SLOW, caller, duration=0.3, steps=3)
    assert caller.reported[:2] == ["1/3", "2/3"]


async def test_everything_goes_on_after_a_cancelled_call(everything, serve):
    served = await serve(everything)

    await cancel(await served.begin(SLOW, duration=60, steps=600))

    assert "is 3" in await served.call("get-sum", a=1, b=2)


async def test_everything_asks_the_caller_of_a_turn(everything, fleet):
    running = await fleet(app(everything), calling("e__trigger-elicitation-request"))
    await offered(running, "e__trigger-elicitation-request")

    turn = await running.client.send("a", "go", conversation="c")
    question = await answered(running, turn, {"name": "Ada"})

    assert "name" in question.schema["properties"]
    assert "Name: Ada" in (await turn.result()).text
    assert running.api.rejected == []


async def test_over_http_two_questions_at_once_each_reach_their_own_call(everything_over_http, serve):
    served = await serve(McpServer("e", url=everything_over_http.url))
    await until(lambda: "trigger-elicitation-request" in served.tools)
    ada, bob = Caller(), Caller()
    calls = [await served.begin("trigger-elicitation-request", caller) for caller in (ada, bob)]

    bob.reply({"name": "Bob"})
    ada.reply({"name": "Ada"})

    assert "Name: Ada" in await calls[0]
    assert "Name: Bob" in await calls[1]


async def test_a_restart_fails_no_later_call_but_leaves_a_running_one_unknown(everything_over_http, serve):
    served = await serve(McpServer("e", url=everything_over_http.url))
    running = await served.begin(SLOW, duration=60, steps=600)

    everything_over_http.kill()
    with pytest.raises(OutcomeUnknown):
        await running
    await everything_over_http.start()

    assert await served.call("echo", message="back") == "Echo: back"


async def test_filesystem_writes_reads_and_reports_a_missing_file(serve, tmp_path):
    served = await serve(McpServer("f", command="node", args=[FILESYSTEM, tmp_path], trusted=True))
    note = tmp_path / "note.txt"

    await served.call("write_file", path=str(note), content="héllo\n")

    assert await served.call("read_text_file", path=str(note)) == note.read_text() == "héllo\n"
    assert [served.tools[name].traits({}).read_only for name in ("read_text_file", "write_file")] == [True, False]
    with pytest.raises(ToolError, match="ENOENT"):
        await served.call("read_text_file", path=str(tmp_path / "missing.txt"))


async def test_filesystem_shows_the_model_a_picture(fleet, tmp_path):
    PIL.Image.new("RGB", (8, 8)).save(picture := tmp_path / "picture.png")
    server = McpServer("f", command="node", args=[FILESYSTEM, tmp_path])
    script = calling("f__read_media_file", path=str(picture))
    running = await fleet(app(server), lambda request: "seen" if request.step else script(request), tool_workers=2)
    await offered(running, "f__read_media_file")

    assert (await ask(running, "go")).text == "seen"
    assert [block["type"] for block in running.api.requests[-1].results[0].content] == ["image"]


async def test_the_2026_protocol_places_questions_cancels_and_tells_of_changes(sdk, serve):
    served = await serve(McpServer("s", **sdk))
    await cancel(await served.begin("hang"))
    await until(lambda: served.json("cancellations"))
    ada, bob = Caller(), Caller()
    calls = [await served.begin("ask", ada, who="Ada"), await served.begin("ask", bob, who="Bob")]

    bob.reply({"colour": "blue"})
    ada.reply({"colour": "red"})

    assert await asyncio.gather(*calls) == ["Ada likes red", "Bob likes blue"]
    assert (ada.questions, bob.questions) == (["Colour of Ada?"], ["Colour of Bob?"])
    with pytest.raises(ToolError, match="validation error"):
        await served.call("ask", Caller().reply({"colour": {"not": "flat"}}), who="Eve")
    await served.call("grow")
    await until(lambda: "new" in served.tools)


async def test_a_server_that_asks_the_old_way_works_with_legacy(sdk, serve):
    served = await serve(McpServer("s", legacy=True, **sdk))

    assert await served.call("ask_the_old_way", Caller().reply({"colour": "red"}), who="Ada") == "Ada likes red"
