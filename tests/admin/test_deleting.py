import json

import pytest

from tests.admin.helpers import EVERYTHING, ids, named, reaches, stored
from tests.support.fleet import MODEL, app, ask, first, until
from tests.support.servers import require
from tests.workspace.desk import Desk, obey
from turnfleet import Agent, InvalidRequest, NotFound, Selection, ToolContext, tool, workspace_tools
from turnfleet.testing import Call, Fault, Reply

CUSTOMER = Selection(labels={"customer": "zq-customer"})


async def test_erasing_a_label_leaves_no_key_and_no_trace(fleet, real_redis):
    folders = set()

    @tool
    async def look(ctx: ToolContext) -> str:
        folders.add(await ctx.own("folder", "zq-folder"))
        return "zq-result " * 50_000

    @tool(errand=True)
    async def discard_folder(value: str) -> None:
        folders.remove(value)

    @tool(approval=True)
    async def refund(why: str) -> None: ...

    delegate = Reply(Call("delegate", {"agent": "clerk", "prompt": "zq-prompt"}))
    script = ["Kept.", delegate, Reply(Call("look")), "zq-found", "zq-answer", delegate]
    clerk = Agent("clerk", model=MODEL, tools=[look, refund, discard_folder])
    running = await fleet(
        app(subagents=[clerk]), [*script, Reply(Call("refund", {"why": "zq-why"}))], partitions=3, lease_seconds=1
    )
    client, redis, namespace = running.client, real_redis.client, running.settings.namespace
    await ask(running, conversation="other", labels={"customer": "another"})
    for shard in (await client._connections.namespace()).partitions:
        await shard.run("subscribe", 60_000, "result", "approval_requested")
    await ask(running, "zq-input", conversation="zq-c", labels=CUSTOMER.labels, context={"token": "zq-token"})
    await client.fork("zq-c", into="zq-fork")
    await first(await client.send("a", "zq-again", conversation="zq-c"), "approval_requested")
    await client.send("a", "zq-queued", conversation="zq-c")
    await client.admin.pause(named("zq-fork"))
    await client.send("a", "zq-held", conversation="zq-fork")
    await reaches(client, "paused", "zq-fork")
    labels = json.dumps({"no good": "x", **CUSTOMER.labels})
    for fields in ({"conversation": "zq-c"}, {"conversation": "zq-never", "labels": labels}, {"labels": labels}, {}):
        redis.xadd(f"{namespace}:intake", {"agent": "nobody", "input": "zq-rejected" if fields else "hi", **fields})
    await until(lambda: not redis.xlen(f"{namespace}:intake"))
    assert any("outbox:webhooks" in key and "zq-c" in value for key, value in stored(redis, namespace).items())

    report = await client.admin.delete(CUSTOMER)

    assert (report.count, report.notes) == (2, ["This also erases 3 of the dead letters."])
    await until(lambda: not folders and "zq" not in repr(stored(redis, namespace)))
    assert await ids(client) == ["other"]
    assert [letter.fields["input"] for letter in (await client.admin.dead_letters()).letters] == ["hi"]
    assert (await client.admin.status()).queued_turns == 0


async def test_erasing_a_label_removes_the_workspaces_of_its_conversations_and_forks(fleet, tmp_path):
    require("bwrap")
    require("rg")
    other = Desk(await fleet(app(*workspace_tools(tmp_path)), obey, partitions=3), tmp_path, "other")
    await other.ok("write", path="f", content="kept")
    kept, client = other.folders, other.client
    await other.beside("c").batch(("write", {"path": "f", "content": "theirs"}), labels=CUSTOMER.labels)
    await other.beside(await client.fork("c")).ok("write", path="f", content="theirs")
    await client.put_file("upload", "f", b"theirs")
    await other.beside("upload").start(
        ("bash", {"command": "while :; do touch busy; sleep 0.01; done"}), labels=CUSTOMER.labels
    )
    await until(lambda: list(tmp_path.rglob("busy")))
    assert len(other.folders) == 4

    assert (await client.admin.delete(CUSTOMER)).count == 3

    await until(lambda: other.folders == kept and len(list(tmp_path.rglob("f"))) == 1)


async def test_a_rejected_entry_goes_with_the_id_that_it_names(fleet, real_redis):
    running = await fleet(app())
    intake = f"{running.settings.namespace}:intake"
    for tenant in ("default", "other"):
        real_redis.client.xadd(intake, {"agent": "nobody", "input": "hi", "conversation": "c", "tenant": tenant})
    await until(lambda: not real_redis.client.xlen(intake))

    await running.client.admin.delete(Selection(state="failed"))
    await running.client.admin.delete(named("c"))

    assert [letter.tenant for letter in (await running.client.admin.dead_letters()).letters] == ["other"]


async def test_a_tenants_conversations_go_and_its_namesakes_stay(client):
    turns = [await client.for_tenant(tenant).send("a", "hi", conversation="c") for tenant in ("t", "t2")]
    assert (await client.admin.delete(Selection(tenant="t"))).count == 1
    with pytest.raises(NotFound):
        await turns[0].status()
    assert await turns[1].status() == "queued"


async def test_a_damaged_conversation_can_be_listed_and_deleted(fleet, real_redis):
    running = await fleet(app(), ["Hello."])
    await ask(running)
    [log] = real_redis.client.keys(f"{running.settings.namespace}:*:log:*")
    for key in (log, log.replace(b":log:", b":inbox:")):
        real_redis.client.set(key, "damaged")

    assert (await running.client.admin.delete(EVERYTHING)).count == 1
    assert "default:c" not in repr(stored(real_redis.client, running.settings.namespace))


@pytest.mark.parametrize("change", ["delete", "cancel", "retry", "pause", "resume", "retry_dead"])
async def test_an_empty_selection_changes_nothing(client, real_redis, namespace, change):
    await client.send("a", "hi")
    before = stored(real_redis.client, namespace)

    with pytest.raises(InvalidRequest, match="no condition"):
        await getattr(client.admin, change)(Selection(labels={}))
    assert (await getattr(client.admin, change)(named())).count == 0

    assert stored(real_redis.client, namespace) == before


async def test_a_dry_run_reports_what_the_call_then_does(fleet, real_redis):
    running = await fleet(app(), [Fault(400), "Fine."])
    client, namespace = running.client, running.settings.namespace
    for conversation in ("failed", "idle"):
        await ask(running, conversation=conversation)
    real_redis.client.xadd(f"{namespace}:intake", {"agent": "nobody", "input": "hi"})
    await until(lambda: not real_redis.client.xlen(f"{namespace}:intake"))
    for role in (*running.coordinators, *running.tool_workers):
        await running.kill(role)
    await client.send("a", "hi", conversation="queued")

    def lasting():
        everything = stored(real_redis.client, namespace)
        return {key: value for key, value in everything.items() if real_redis.client.ttl(key) == -1}

    for change, count in {"pause": 3, "resume": 3, "retry": 1, "cancel": 2, "retry_dead": 1, "delete": 3}.items():
        before = lasting()
        foreseen = await getattr(client.admin, change)(EVERYTHING, dry_run=True)
        assert lasting() == before, change
        done = await getattr(client.admin, change)(EVERYTHING)
        assert lasting() != before, change
        assert (foreseen.count, foreseen.sample, foreseen.notes) == (count, done.sample, done.notes), change
