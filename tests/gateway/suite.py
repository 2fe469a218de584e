"""The gateway as a process, in a browser and under schemathesis. `make test-gateway` runs these."""

import asyncio
import json
import shutil
import socket
import sys
from contextlib import AsyncExitStack, asynccontextmanager

import pytest
from aiohttp.test_utils import TestServer as LocalServer
from playwright.async_api import async_playwright, expect

from examples.web import agent
from examples.web.backend import make_backend
from tests.gateway.process import gateway_process
from tests.gateway.web import HI, KEYS, PLAIN, ROOT, C, calling
from tests.support.fleet import shown, until
from tests.support.servers import Server, require
from turnfleet.testing import Call, Reply

TARGET = "examples.web.agent:app"
ASK = HI | {"agent": "support", "context": {"customer": "ada"}}
QUIET_CHROMIUM = "--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"


@pytest.fixture
def port():
    """Bound but not listening, so that it stays ours while gateways come and go."""
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


async def test_sigterm_drains_and_no_key_or_token_is_logged(fleet):
    go_on = asyncio.Event()
    running = await fleet(agent.app, [Reply("One, ", go_on, "two.")])
    async with (
        gateway_process(TARGET, running.settings, "--log-level", "debug", api_keys=KEYS) as leaving,
        gateway_process(TARGET, running.settings, api_keys=KEYS) as staying,
        calling(leaving.url) as web,
        calling(staying.url) as other,
    ):
        token = (await web.ok("POST", f"{C}/read-tokens"))["token"]
        path = f"{C}/visible/events?token={token}"
        assert (await web.get(f"{path}&after=nonsense", key=None)).status == 400
        assert (await web.get(C, key=f"{PLAIN}-mistyped")).status == 401
        await web.send(ASK)
        async with web.stream(path, key=None) as stream:
            seen = await stream.until("text")
            await leaving.terminate()
            seen += await stream.rest()
        assert await leaving.exit_code() == 0

        go_on.set()
        async with other.stream(path, key=None, headers={"Last-Event-ID": seen[-1].id}) as stream:
            assert shown(seen + await stream.until("result")) == "One, two."
        assert [json.loads(line)["level"] for line in leaving.output.splitlines()].count("error") == 0
        assert PLAIN not in leaving.output and token[-64:] not in leaving.output


async def test_it_outlasts_a_redis_outage_with_its_streams(fleet, tmp_path):
    with Server(tmp_path, durable=True) as redis:
        running = await fleet(agent.app, lambda _: "Hello.", redis_url=redis.url, namespace="n", lease_seconds=1)
        async with gateway_process(TARGET, running.settings, api_keys=KEYS) as gateway, calling(gateway.url) as web:

            async def probes():
                return await gateway.probe("/healthz"), await gateway.probe("/readyz")

            async def is_ready():
                return await probes() == (200, 200)

            token = (await web.ok("POST", f"{C}/read-tokens"))["token"]
            await web.send(ASK)
            async with web.stream(f"{C}/events") as stream:
                await stream.until("result")
                assert await is_ready()
                redis.kill()
                sent, read = await asyncio.gather(
                    web.post(f"{C}/turns", ASK), web.get(f"{C}/visible/messages", key=token)
                )
                assert (sent.status, sent.headers["Retry-After"], read.status) == (503, "1", 503)
                assert str(redis.port) not in read.json["detail"]
                assert await probes() == (200, 503)

                redis.start()
                await until(is_ready)
                await web.send(ASK)
                assert shown(await stream.until("result")) == "Hello."
            await web.ok("GET", f"{C}/visible/messages", key=token)


@asynccontextmanager
async def browser_page():
    require("chromium")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET_CHROMIUM)
        expect.set_options(timeout=30_000)
        yield await browser.new_page(viewport={"width": 520, "height": 480})


async def test_the_chat_page_goes_on_after_a_reload_and_a_restart_in_mid_reply(fleet, port, tmp_path):
    reloaded, killed = asyncio.Event(), asyncio.Event()
    parts = "Your teapot ", "<b>arrives</b> ", "on Friday."
    script = [Reply("Let me look.", Call("find_orders")), Reply(parts[0], reloaded, parts[1], killed, parts[2]), "Bye!"]
    running = await fleet(agent.app, script)
    async with AsyncExitStack() as stack:
        site = await stack.enter_async_context(LocalServer(make_backend(f"http://127.0.0.1:{port}", PLAIN)))
        origin = f"http://127.0.0.1:{site.port}"

        def start_gateway():
            started = gateway_process(TARGET, running.settings, "--allow-origin", origin, port=port, api_keys=KEYS)
            return stack.enter_async_context(started)

        async def say(text):
            await page.get_by_label("Message").fill(text)
            await page.keyboard.press("Enter")

        gateway, page, faults = await start_gateway(), await stack.enter_async_context(browser_page()), []
        page.on("pageerror", lambda error: faults.append(error))
        bubbles, status, before = page.locator("#log p"), page.locator("#status"), ["Where is A17?", "Let me look."]

        await page.goto(origin)
        await say(before[0])
        await expect(bubbles).to_have_text([*before, parts[0]])

        await page.reload()
        await expect(bubbles).to_have_text([*before, parts[0]])
        reloaded.set()
        await expect(bubbles).to_have_text([*before, parts[0] + parts[1]])

        gateway.kill()
        await expect(status).to_have_text("Reconnecting…")
        killed.set()
        await say("Thanks.")  # which the page must keep until there is a gateway again
        await start_gateway()
        whole = [*before, "".join(parts), "Thanks.", "Bye!"]
        await expect(bubbles).to_have_text(whole)
        await expect(status).to_have_text("")

        await page.reload()
        await expect(bubbles).to_have_text(whole)
        await page.screenshot(path=tmp_path / "chat.png")
        assert faults == []


@pytest.mark.timeout(600)
async def test_schemathesis_finds_no_server_error_and_no_mismatch(fleet, tmp_path):
    """It also gets ids that exist, so that it comes further than 404. That is why it deletes and pauses last.

    Streams without end are left out. The other tests check their events against the document.
    """
    running = await fleet(agent.app, lambda _: "Hello.")
    async with gateway_process(TARGET, running.settings, api_keys=KEYS) as gateway, calling(gateway.url) as web:
        await web.result(turn := await web.send(ASK))
        token = (await web.ok("POST", f"{C}/read-tokens", {"seconds": 3600}))["token"]
        cursor = (await web.events(f"{turn}/events"))[0].id
        (tmp_path / "schemathesis.toml").write_text(
            CONFIG.format(key=ROOT, token=token, turn=turn[-24:], cursor=cursor)
        )
        for selection in "--exclude-operation-id-regex", "--include-operation-id-regex":
            arguments = "run", f"{gateway.url}/openapi.json", selection, "delete|pause", "--no-color"
            run = await asyncio.create_subprocess_exec(
                sys.executable, "-m", "schemathesis.cli", *arguments, cwd=tmp_path
            )
            assert await run.wait() == 0
        assert running.api.requests[1:], "it sent no turn"
        assert '"level":"error"' not in gateway.output


CONFIG = """
seed = 1
headers = {{ Authorization = "Bearer {key}" }}
generation.max-examples = 15
generation.database = "none"

# JSON Schema cannot say what is a cursor, or a content block that the API takes.
checks.positive_data_acceptance.enabled = false

[dictionaries]
conversations.values = ["c"]
turns.values = ["{turn}"]
agents.values = ["support"]
inputs.values = ["hi"]
cursors.values = ["{cursor}", "0-0.0.0-0...0.0", "9-9.999.1-1.x.y.5.5"]

[parameters]
"path.conversation" = {{ dictionary = "conversations", probability = 0.7 }}
"path.turn" = {{ dictionary = "turns", probability = 0.7 }}
"body.agent" = {{ dictionary = "agents", probability = 0.9 }}
"body.input" = {{ dictionary = "inputs", probability = 0.5 }}
"query.after" = {{ dictionary = "cursors", probability = 0.7 }}
"header.Last-Event-ID" = {{ dictionary = "cursors", probability = 0.7 }}

[[operations]]
include-operation-id = ["follow", "visible_events", "admin_tail"]
enabled = false

[[operations]]
include-operation-id = "visible_messages"
headers = {{ Authorization = "Bearer {token}" }}
"""
