import os
import re
import signal

from tests.cli.running import alive

STORY = [
    *("presses Stop", "✓ refund: Refunded $42.00.", "! cancelled"),
    *("would come to $60.00", "approved by sam", "✓ refund: Refunded $18.00.", "✓ notify_warehouse"),
    *("a copy with 1 s", "was closed", "open again", "✗ find_order"),
    *("the agent stays silent", "sam> ", "support> Sam is sending you", "turnfleet init"),
]


async def test_the_demo_tells_its_story_without_a_redis_server_or_the_users_key(cli):
    del cli.env["TURNFLEET_REDIS_URL"]
    cli.env |= {"PATH": str(cli.folder), "ANTHROPIC_API_KEY": "real-key", "ANTHROPIC_AUTH_TOKEN": "real-token"}
    demo = cli.start("demo")
    for words in "scripted, not Claude", "fakeredis", "→ find_order":
        await demo.prints(words)
    started = demo.descendants()
    roles = [process for process in started if "turnfleet" in process.cmdline()]
    assert len(roles) == 2
    assert not any({"real-key", "real-token"} & set(role.environ().values()) for role in roles)

    for words in STORY:
        await demo.prints(words)
    assert ((await demo.ended()).status, demo.err) == (0, "")
    assert not any(map(alive, started))
    assert list(cli.folder.iterdir()) == []


async def test_a_demo_that_loses_a_worker_fails_and_still_cleans_up(cli, real_redis):
    cli.use(real_redis.url, "production")
    demo = cli.start("demo")
    await demo.prints("customer> ")
    started = demo.descendants()
    namespace, pid = re.search(r"(demo-\w+).*tool worker \(pid (\d+)\)", demo.out, re.DOTALL).groups()
    assert real_redis.client.keys(f"{namespace}:*")
    assert int(pid) in [process.pid for process in started]
    os.kill(int(pid), signal.SIGKILL)

    assert "tool worker has exited" in (await demo.ended()).error_line
    assert not any(map(alive, started))
    assert real_redis.client.keys(f"{namespace}:*") == real_redis.client.keys("production:*") == []
