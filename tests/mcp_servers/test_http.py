"""What goes wrong between a worker and a server over HTTP, played by a stand-in."""

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as WebServer

from tests.support.fleet import until
from turnfleet import ToolError
from turnfleet_tools.context import OutcomeUnknown
from turnfleet_tools.mcp import McpServer

ABOUT = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
RESULTS = {
    "initialize": ABOUT,
    "tools/list": {"tools": [{"name": "pay", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "paid"}]},
}


class StandIn:
    def __init__(self):
        self.faults = []  # for the next calls: an HTTP status, or "hang up"
        self.calls = 0
        app = web.Application()
        app.router.add_post("/mcp", self._handle)
        self.web = WebServer(app)

    def server(self, token="right", **options):
        headers = {"Authorization": f"Bearer {token}"}
        return McpServer("s", url=str(self.web.make_url("/mcp")), headers=headers, **options)

    async def _handle(self, request):
        if request.headers["Authorization"] != "Bearer right":
            return web.Response(status=401)
        message = await request.json()
        if message["method"] == "tools/call":
            self.calls += 1
            if self.faults:
                if (fault := self.faults.pop(0)) == "hang up":
                    request.transport.close()
                return web.Response(status=200 if fault == "hang up" else fault)
        if message["method"] not in RESULTS:
            return web.Response(status=400 if "id" in message else 202)
        reply = {"jsonrpc": "2.0", "id": message["id"], "result": RESULTS[message["method"]]}
        return web.json_response(reply, headers={"mcp-session-id": "1"})


@pytest.fixture
async def stand_in():
    stand_in = StandIn()
    async with stand_in.web:
        yield stand_in


@pytest.mark.parametrize("fault", ["hang up", 502, 504])
async def test_a_call_that_may_have_arrived_is_unknown_and_not_sent_again(stand_in, serve, fault):
    served = await serve(stand_in.server())
    stand_in.faults = [fault]

    with pytest.raises(OutcomeUnknown):
        await served.call("pay")

    assert stand_in.calls == 1
    assert await served.call("pay") == "paid"


@pytest.mark.parametrize("status", [400, 404])
async def test_a_call_in_a_forgotten_session_is_sent_in_a_new_one(stand_in, serve, status):
    served = await serve(stand_in.server())
    stand_in.faults = [status]

    assert await served.call("pay") == "paid"


async def test_a_call_that_is_turned_away_did_not_run(stand_in, serve):
    served = await serve(stand_in.server())
    stand_in.faults = [429]

    with pytest.raises(ToolError, match=r"Did not run: .* HTTP 429"):
        await served.call("pay")


async def test_a_call_to_a_server_that_is_down_did_not_run(stand_in, serve):
    served = await serve(stand_in.server(timeout=0.2))
    await stand_in.web.close()

    with pytest.raises(ToolError, match=r"Did not run: .* cannot be reached"):
        await served.call("pay")


async def test_a_refused_token_is_logged_by_its_status_alone(stand_in, serve, caplog):
    await serve(stand_in.server(token="stale-secret"), wait=False)

    await until(lambda: "is not connected" in caplog.text)

    assert "HTTP 401" in caplog.text
    assert "stale-secret" not in caplog.text
