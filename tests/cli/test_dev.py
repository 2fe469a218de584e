import json
import re
import signal
import stat

from tests.cli.running import alive, until
from tests.gateway.web import HI, calling
from tests.support.servers import require
from turnfleet.cli import discovery


async def test_dev_keeps_its_conversations_through_edits_and_a_syntax_error(cli):
    require("redis-server")
    del cli.env["TURNFLEET_REDIS_URL"]
    await cli.run("init")
    agent, below = cli.folder / "agent.py", cli.folder / "below"
    source = agent.read_text()
    below.mkdir()
    dev = cli.start("dev", "agent:app", "--scripted", "--namespace", "shop", "--port", "0")
    await dev.prints("Redis: redis-server, with its data in")
    await dev.prints("Ready: assistant")
    gateway = re.search("HTTP: (.*)", dev.out)[1]
    assert discovery.find(below).namespace == "shop"
    assert stat.S_IMODE((cli.folder / ".turnfleet/dev.json").stat().st_mode) == 0o600
    assert "already running" in (await cli.run("dev", "agent:app", "--scripted")).error_line

    ask = ["send", "assistant", '/check_stock {"product": "kettle"}', "-c", "c1"]
    assert (await cli.run(*ask, cwd=below)).out == "check_stock said: 3\n"

    agent.write_text(source + "def broken(")
    await dev.prints("The app has stopped")
    await dev.remarks("SyntaxError")
    agent.write_text(source.replace('"kettle": 3', '"kettle": 4').replace("claude-sonnet-5-6", "a-future-model"))
    assert json.loads((await cli.run(*ask, "--json")).out)["text"] == "check_stock said: 4"
    assert (await cli.run("chat", "assistant", "-c", "c1")).out.count("check_stock said") == 2
    async with calling(gateway) as web:  # on the same port as before the edits
        assert (await web.post("/v1/turns?wait=30", HI | {"agent": "assistant"})).json["result"][
            "text"
        ] == "You said: hi"

    started = dev.descendants()
    dev.signal(signal.SIGINT)
    assert (await dev.ended()).status == 0
    assert not any(map(alive, started))
    assert not (cli.folder / ".turnfleet/dev.json").exists()


async def test_a_dev_that_is_killed_leaves_no_process_and_is_not_found(cli, real_redis, namespace):
    cli.use(real_redis.url, namespace)
    dev = cli.start("dev", "turnfleet.demo.support:app", "--scripted", "--port", "0")
    await dev.prints("Redis: the one that you named")
    await dev.prints("Ready: support")
    assert discovery.find(cli.folder) == discovery.Address(real_redis.url, namespace)
    assert (await cli.run("send", "support", "Hi")).out == "You said: Hi\n"

    started = dev.descendants()
    dev.signal(signal.SIGKILL)
    await until(lambda: not any(map(alive, started)), lambda: f"the end of {started}")
    assert (cli.folder / ".turnfleet/dev.json").exists()
    assert discovery.find(cli.folder) is None


SCHEDULED = """
from turnfleet import Agent, App, Schedule, Webhook

hooks = [Webhook("crm", "http://127.0.0.1/unused", secret_env="UNSET")] * {webhooks}
app = App([Agent("a", model="claude-sonnet-5-6")], schedules=[Schedule("s", "* * * * * *", "a", "go")], webhooks=hooks)
"""


async def test_dev_fires_schedules_and_goes_on_without_webhooks_that_it_cannot_deliver(cli, real_redis, namespace):
    cli.use(real_redis.url, namespace)
    (cli.folder / "agent.py").write_text(SCHEDULED.format(webhooks=1))
    dev = cli.start("dev", "agent:app", "--scripted", "--port", "0")
    await dev.prints("Schedules and webhooks are off: ")
    await dev.prints("Ready: a")

    tail = cli.start("tail", "--label", "schedule=s")
    (cli.folder / "agent.py").write_text(SCHEDULED.format(webhooks=0))
    await tail.prints("You said: go")
