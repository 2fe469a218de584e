"""The operator's commands. What `client.admin` does for them has tests of its own."""

import asyncio
import json
import re
import signal
import stat

import pytest

from tests.support.fleet import ask, until
from turnfleet.testing import Call, Fault, Reply
from turnfleet_broker.keys import partition_prefix

REFUSED = Fault(500, message="Out of Coffee", headers={"x-should-retry": "false"})


def lines(command):
    assert command.status == 0, command
    return [json.loads(line) for line in command.out.splitlines()]


async def listed(cli, *flags):
    return sorted(f"{each['tenant']}/{each['id']}" for each in lines(await cli.run("list", "--json", *flags)))


@pytest.fixture
async def shop(serve):
    """Two tenants have a conversation c1. acme also has c2, whose turn has failed."""
    running = await serve(lambda request: REFUSED if request.prompt == "fail" else "Fine.")
    acme = running.client.for_tenant("acme")
    await ask(running, "Hi", "shop", "c1", context={"token": "s3cret"})
    await (await acme.send("shop", "Hi", conversation="c1", labels={"customer": "u9"})).result()
    await (await acme.send("shop", "fail", conversation="c2")).result()
    return running


async def test_list_filters_and_pages(cli, shop):
    assert await asyncio.gather(
        listed(cli),
        listed(cli, "--tenant", "acme", "--state", "idle"),
        listed(cli, "--label", "customer=u9"),
        listed(cli, "--agent", "shop", "--failed-with", "coffee"),
    ) == [["acme/c1", "acme/c2", "default/c1"], ["acme/c1"], ["acme/c1"], ["acme/c2"]]

    page = await cli.run("list", "--limit", "2")
    assert re.fullmatch(r"TENANT .*\nacme +c2 +shop +failed .*Out of Coffee\nacme +c1 .* customer=u9\n", page.out)
    assert await listed(cli, "--after", page.err.split()[-1]) == ["default/c1"]
    assert len(await listed(cli, "--limit", "1", "--all")) == 3


async def test_a_pause_shows_in_status_with_the_command_that_lifts_it(cli, shop):
    assert (await cli.run("pause", "--agent", "shop", "--label", "plan=free  tier")).status == 0
    turn = await shop.client.send("shop", "Hi", conversation="c3", labels={"plan": "free  tier"})
    await until(lambda: listed(cli, "--state", "paused"))

    shown, as_json = await asyncio.gather(cli.run("status"), cli.run("status", "--json"))
    assert "1 paused, 1 failed, 2 idle" in shown.out and re.search(r" coordinator .* 0/2,000 +running", shown.out)
    assert "turnfleet resume --agent shop --label 'plan=free  tier'" in shown.out
    assert {worker["role"] for worker in lines(as_json)[0]["workers"]} == {"coordinator", "tools"}

    await cli.run("resume", "--agent", "shop", "--label", "plan=free  tier")
    assert (await turn.result()).status == "completed"


async def test_status_warns_of_webhooks_without_jobs_and_of_dropped_letters(cli, shop, real_redis):
    prefix = partition_prefix(shop.settings.namespace, 0, len((await shop.client._connections.namespace()).partitions))
    for stream in ("outbox:webhooks", "dead"):
        real_redis.client.xadd(prefix + stream, {"conversation": ""})
    real_redis.client.hset(f"{prefix}meta", "dropped_letters", 1200)

    shown = (await cli.run("status")).out

    assert "`turnfleet jobs` is not running, and has 1 webhook to deliver." in shown
    assert "dropped to make room: 1,200." in shown


async def test_retry_and_cancel_change_nothing_in_a_dry_run(cli, shop):
    shop.api.script = lambda request: Reply(asyncio.Event())
    for command, state in (("retry", "--failed-with", "coffee"), "failed"), (("cancel", "--all"), "running"):
        await until(lambda state=state: listed(cli, "--state", state))
        [planned] = lines(await cli.run(*command, "--dry-run", "--json"))
        assert (planned["count"], planned["sample"]) == (1, [{"tenant": "acme", "id": "c2"}])
        assert await listed(cli, "--state", state) == ["acme/c2"]
        assert lines(await cli.run(*command, "--yes", "--json")) == [planned | {"dry_run": False}]
    await until(lambda: listed(cli, "--state", "idle", "--limit", "1", "--tenant", "acme"))
    assert not await listed(cli, "--state", "failed")


async def test_no_slip_deletes_anything(cli, shop):
    slips = {
        "say what to delete": ["--yes"],
        "or with --all": ["--tenant", "acme", "--yes"],  # an id's variable was not set
        "it is empty": ["--all", "--tenant", "", "--yes"],
        "NAME=VALUE": ["--label", "customer=", "--yes"],
        "either ids or --all": ["c1", "--all", "--yes"],
        "would delete 1 conversation; add --yes": ["c1"],
        "would delete 3 conversations; add --yes": ["--all"],
        "there is no namespace": ["--all", "--yes", "--namespace", "mistyped"],
    }
    attempts = {words: cli.start("delete", *flags, input=b"y\n3\n") for words, flags in slips.items()}
    for words, attempt in attempts.items():
        assert (await attempt.ended()).status and words in attempt.err
    cli.env["TURNFLEET_TENANT"] = "acme"
    assert "say what to cancel" in (await cli.run("cancel", "--yes")).err
    assert len((await shop.client.admin.conversations()).conversations) == 3


async def test_on_a_terminal_delete_shows_what_it_will_erase_and_asks(cli, shop):
    async def answer(typed, *flags):
        asking = cli.start("delete", *flags, terminal=True)
        await asking.prints("Would delete")
        asking.type(f"{typed}\n")
        return (await asking.ended()).status

    assert [await answer("", "c1"), await answer("y", "--tenant", "acme", "--all")] == [1, 1]
    assert await answer("y", "c1") == 0
    assert await listed(cli) == ["acme/c1", "acme/c2"]
    assert await answer("2", "--tenant", "acme", "--all") == 0
    assert await listed(cli) == []


async def test_an_export_moves_to_a_namespace_with_other_partitions(cli, shop, namespace):
    plain, _ = await asyncio.gather(cli.run("export"), cli.run("export", "--with-context", "--out", "all.jsonl"))
    saved = cli.folder / "all.jsonl"
    assert len(lines(plain)) == 3 and "s3cret" not in plain.out and "s3cret" in saved.read_text()
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert "already exists" in (await cli.run("export", "--out", "all.jsonl")).error_line
    assert "no conversation 'c9'" in (await cli.run("export", "c1", "c9", "--out", "none.jsonl")).error_line
    assert [path.name for path in cli.folder.iterdir()] == ["all.jsonl"]

    before = (await cli.run("show", "c1")).out
    cli.env["TURNFLEET_NAMESPACE"] = namespace
    assert "Would import 3 conversations." in (await cli.run("import", "all.jsonl", "--dry-run")).out
    assert "Imported 3 conversations." in (await cli.run("import", "all.jsonl", "--partitions", "4")).out
    again = await cli.run("import", "-", "--json", input=saved.read_bytes())
    assert (lines(again)[0]["count"], lines(again)[0]["skipped"]) == (0, 3)
    assert (await cli.run("show", "c1")).out == before and "4 partitions" in (await cli.run("status")).out


async def test_a_dead_letter_is_listed_and_retried(cli, serve, real_redis):
    running = await serve(["Fine."])
    real_redis.client.execute_command(
        "XADD", f"{running.settings.namespace}:intake", "*", "agent", "shpo", "input", "Hi"
    )
    await until(lambda: dead(cli))
    [letter] = await dead(cli)
    assert re.search(rf"{letter['id']} .* intake .* yes .*shpo", (await cli.run("dead", "list")).out)

    assert "say what to retry" in (await cli.run("dead", "retry")).err
    assert "Would retry 1 dead letter." in (await cli.run("dead", "retry", "--all", "--dry-run")).out
    assert await dead(cli) == [letter]
    assert "Retried 1 dead letter." in (await cli.run("dead", "retry", letter["id"])).out
    assert letter not in await dead(cli)


async def dead(cli):
    return lines(await cli.run("dead", "list", "--json"))


async def start_tail(cli, running, *flags, **options):
    """It prints only what comes after it has subscribed, so turns are sent until one shows."""
    tail = cli.start("tail", *flags, **options)
    while "completed" not in tail.out:
        assert tail.status is None, tail
        await ask(running, "/help", "shop", "warm-up")
        await asyncio.sleep(0.02)
    return tail


async def test_tail_prints_the_selected_conversations_events(cli, serve):
    running = await serve(lambda request: "You are nobody." if request.step else Reply(Call("whoami")))
    tail = await start_tail(cli, running, "--tenant", "default")
    await (await running.client.for_tenant("acme").send("shop", "Unseen")).result()
    await ask(running, "Who am I?", "shop", "c1")
    await tail.prints("completed (2 steps, $")
    tail.signal(signal.SIGINT)

    told = [line.split(None, 2)[2] for line in (await tail.ended()).out.splitlines() if "default/c1" in line]
    assert told[:4] == ["▶ to shop: Who am I?", "→ whoami()", "✓ whoami: default/None", "◀ You are nobody."]
    assert "Unseen" not in tail.out


async def test_nobodys_text_can_steer_the_terminal_in_any_command(cli, serve, real_redis):
    odd = "<\x1b]0;title\x07\x1b[2J\x9b2J\r\x08\x7f\u202e>"
    failure = Fault(500, message=odd, headers={"x-should-retry": "false"})
    calls = Reply(odd, Call("whoami", {"suffix": odd}), Call("whoami", {odd: 1}), Call(odd))
    running = await serve(lambda request: failure if request.step else calls)
    tails = [await start_tail(cli, running, *flags, terminal=True) for flags in ([], ["--json"])]
    client = running.client.for_tenant(odd)
    await (await client.send("shop", odd, conversation=odd, labels={"a": odd}, context={"b": odd})).result()
    await client.handover(odd, odd, by=odd)
    fields = "tenant", odd, "conversation", odd, odd, odd
    real_redis.client.execute_command("XADD", f"{running.settings.namespace}:intake", "*", *fields)
    await until(lambda: dead(cli))
    await cli.run("pause", "--tenant", odd)
    for tail in tails:
        await tail.prints("failed")
        tail.kill()

    commands = [
        *(["status"], ["list"], ["dead", "list"], ["export", "--with-context"], ["show", odd, "--tenant", odd]),
        *([name, "--tenant", odd, "--all", "--dry-run"] for name in ("pause", "resume", "retry", "delete")),
    ]
    started = [cli.start(*command, *flags, terminal=True) for command in commands for flags in ([], ["--json"])]
    for command in [*tails, *started, cli.start("show", f"{odd}?", terminal=True)]:
        shown = re.sub(r"\x1b\[\d+m|\r\n", "", (await command.ended()).out)  # our own colours
        assert "title" in shown and shown.isprintable(), command
