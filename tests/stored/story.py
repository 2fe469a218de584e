"""The app behind the stored samples. `python -m tests.stored.story` prints a sample of the present format."""

import asyncio
import json
import tempfile
from pathlib import Path

from tests.support.fleet import MODEL, app, ask, first, until
from tests.support.servers import Server
from turnfleet import Agent, Attachment, Hooks, Selection, ToolContext, tool
from turnfleet.testing import Call, Fault, Fleet, Reply, Thinking

NAMESPACE, CONVERSATION = "sample", "c/1 {ü}"
CUSTOMER, PAUSED = Selection(labels={"customer": "u9 {ü}"}), Selection(tenant="t/2")


@tool(read_only=True)
async def look(order: str) -> str:
    return f"{order} has shipped"


@tool(approval=True)
async def refund(ctx: ToolContext, cents: int) -> str:
    ctx.state["refunded"] = ctx.state.get("refunded", 0) + cents
    return f"{ctx.state['refunded']} cents to {ctx.context['customer']}"


APP = app(
    look,
    refund,
    subagents=[Agent("clerk", model=MODEL)],
    commands=["/cost"],
    hooks=Hooks(input_submitted=lambda ctx, message: None),
)


def _script():
    yield Reply(Thinking("Look first."), "One moment.", Call("look", {"order": "A17"}), Call("refund", {"cents": 100}))
    yield Fault(529)
    yield Reply(Call("delegate", {"agent": "clerk", "prompt": "File it."}))
    yield from ("Filed.", "All done. " * 100, "They were refunded 100 cents for A17.")
    yield Reply(Thinking("Again."), Call("refund", {"cents": 50}))


async def _tell(server):
    """Two finished turns, a compaction, a turn that waits for approval, and one that is queued behind it.

    Beside them, another tenant's conversation that a rule holds, and a dead letter.
    """
    async with Fleet(APP, list(_script()), redis_url=server.url, namespace=NAMESPACE) as running:
        client, where = running.client, {"conversation": CONVERSATION}
        attached = [Attachment("A receipt.", "receipt.txt")]
        whose = {"context": {"customer": "u9"}, "labels": CUSTOMER.labels}
        turn = await client.send("a", "Refund A17.", attachments=attached, **whose, **where)
        await client.approve(CONVERSATION, (await first(turn, "approval_requested")).call_id, by="supervisor")
        await ask(running, "/cost", **where)
        await (await client.compact(CONVERSATION)).result()
        await first(await client.send("a", "More.", idempotency_key="waiting", **where), "approval_requested")
        await client.send("a", "Thanks.", idempotency_key="queued", **where)
        await client.admin.pause(PAUSED)
        held = await client.for_tenant(PAUSED.tenant).send("a", "Hello?", conversation="held", idempotency_key="held")
        await first(held, "status", code="paused")
        server.client.xadd(f"{NAMESPACE}:intake", {"agent": "b", "input": "Hi.", "labels": json.dumps(CUSTOMER.labels)})
        await until(lambda: not server.client.xlen(f"{NAMESPACE}:intake"))
        await until(lambda: not running.coordinators[0].leases)


def _dump(redis):
    read = {
        b"hash": redis.hgetall,
        b"list": lambda key: redis.lrange(key, 0, -1),
        b"set": lambda key: sorted(redis.smembers(key)),
        b"zset": lambda key: dict(redis.zrange(key, 0, -1, withscores=True)),
        b"stream": redis.xrange,
    }
    lasting = (key for key in sorted(redis.keys()) if redis.ttl(key) < 0)
    return {key: [redis.type(key), read[redis.type(key)](key)] for key in lasting if not _is_a_workers(key)}


def _is_a_workers(key):
    return any(part in key for part in (b":idle:", b":consumers:", b":offers", b":workers"))


def _as_text(value):
    if isinstance(value, dict):
        return {_as_text(key): _as_text(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_text(item) for item in value]
    return value.decode() if isinstance(value, bytes) else value


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server:
        asyncio.run(_tell(server))
        print(json.dumps(_as_text(_dump(server.client)), indent=1, ensure_ascii=False))
