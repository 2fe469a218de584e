import json
import signal
import urllib.request

from turnfleet import Client
from turnfleet.cli import discovery
from turnfleet.testing import Call, Reply, ScriptedAPI

APP = '''
import asyncio, threading
from turnfleet import Agent, App, tool

@tool(read_only=True, pool="slow")
async def hang() -> None:
    """Wait in a thread that Python would join before it exits."""
    print("hanging")
    await asyncio.to_thread(threading.Event().wait)

@tool(read_only=True)
async def loop_name() -> str:
    """Say which event loop this is."""
    return type(asyncio.get_running_loop()).__module__

app = App([Agent("shop", model="claude-sonnet-5-6", tools=[hang, loop_name])])
'''


async def logged(role, message):
    await role.remarks(f'"message":"{message}"')
    return next(line for line in map(json.loads, role.err.splitlines()) if line["message"] == message)


async def test_roles_serve_their_pools_and_probes_and_exit_cleanly_after_a_drain(cli, real_redis, namespace):
    (cli.folder / "shop.py").write_text(APP)
    script = [Reply(Call("loop_name")), "Done.", Reply(Call("hang"))]
    async with ScriptedAPI(script) as api, Client(real_redis.url, namespace=namespace) as client:
        flags = ["--redis-url", real_redis.url, "--namespace", namespace, "--drain-seconds", 0]  # over the variable
        quick = cli.start("tools", "shop.py:app", "--pool", "default", *flags)
        slow = cli.start("tools", "shop", "--pool", "slow", *flags, fresh=True)  # for how Python itself exits
        cli.env |= {"ANTHROPIC_BASE_URL": api.url, "ANTHROPIC_API_KEY": "scripted"}
        worker = cli.start("worker", "shop:app", "--concurrency", 7, *flags)

        assert (await (await client.send("shop", "Which loop?")).result()).text == "Done."
        assert api.requests[-1].results[0].text == "uvloop"
        assert (await logged(worker, "started"))["slots"] == 7
        port = (await logged(worker, "serving metrics"))["port"]
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{port}/healthz") as response:
            assert response.status == 200

        await client.send("shop", "Hang.")
        await slow.prints("hanging")
        for role, number in (worker, signal.SIGTERM), (quick, signal.SIGINT), (slow, signal.SIGTERM):
            role.signal(number)
        assert [(await role.ended()).status for role in (worker, quick, slow)] == [0, 0, 0]
        assert quick.out == ""


async def test_roles_do_not_use_the_redis_of_dev(cli):
    (cli.folder / "spy.py").write_text(
        "import sys\n"
        "from turnfleet import Agent, App\n"
        "app = App([Agent('shop', model='any')])\n"
        "app.coordinator = app.tool_worker = lambda settings, *_: sys.exit(settings.redis_url)  # before it connects\n"
    )
    address = discovery.Address(cli.env.pop("TURNFLEET_REDIS_URL"), "dev")
    with discovery.advertise(discovery.prepare(cli.folder), address):
        for role in [cli.start("worker", "spy:app"), cli.start("tools", "spy:app")]:
            assert (await role.ended()).err == "redis://localhost:6379\n"
