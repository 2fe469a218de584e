import os
import re
import signal

import pytest

from tests.cli.running import alive
from turnfleet import ToolContext, ToolError
from turnfleet.demo import shop, support

ADA = {"customer": "ada"}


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

    for words in "✓ refund: Refunded $42.00.", "→ notify_warehouse", "✗ find_order", "3 turns completed":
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


@pytest.fixture
def orders(monkeypatch):
    monkeypatch.setattr(shop, "_LATENCY_SECONDS", 0)
    monkeypatch.setattr(shop, "orders", shop.sample_orders())
    return shop.orders


@pytest.mark.parametrize("tool", support.support.tools, ids=lambda tool: tool.name)
@pytest.mark.parametrize(("context", "words"), [(ADA, "no order B42"), ({}, "signed in")])
async def test_no_tool_touches_another_customers_order(orders, tool, context, words):
    rest = {"refund": [100], "notify_warehouse": ["Send it to Ada."]}.get(tool.name, [])
    with pytest.raises(ToolError, match=words):
        await tool(ToolContext(context), "B42", *rest)
    assert orders == shop.sample_orders()


async def test_a_repeated_refund_pays_once_and_no_refund_exceeds_the_price(orders):
    ctx = ToolContext(ADA)
    assert [await support.refund(ctx, "A17", 3000) for _ in range(2)] == ["Refunded $30.00."] * 2
    with pytest.raises(ToolError, match="Only 1200 cents"):
        await support.refund(ToolContext(ADA), "A17", 3000)
    assert orders["A17"].refundable_cents == 1200
