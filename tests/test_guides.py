"""The guides to agents and tools: their Python snippets run, and their tables match the code."""

import ast
import asyncio
import inspect
import re
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import get_args
from unittest.mock import AsyncMock

import pytest

import turnfleet
from tests.support.fleet import app, ask, first, until
from tests.support.servers import require
from turnfleet import ToolContext, testing, tool
from turnfleet.testing import Call, Reply
from turnfleet_tools.definition import ToolOptions

DOCS = Path(__file__).parent.parent / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


@pytest.fixture
def guide(monkeypatch, tmp_path):
    """`await guide(page, **names)` runs the page's next snippet. The test must come to the last."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "guide", module := ModuleType("guide"))
    left = {}

    async def run(page, *, swap=(), **names):
        source = left.setdefault(page, blocks(page, "python")).pop(0)
        for theirs, ours in swap:
            source = source.replace(theirs, str(ours))
        vars(module).update(names)
        code = compile(source, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if awaited := eval(code, vars(module)):
            await awaited
        return module

    yield run
    assert not any(left.values())


async def test_agents(guide, fleet):
    page = await guide("agents.md")
    running = await fleet(page.app, ['{"team": "billing", "urgent": true}'])
    assert (await ask(running, agent="triage")).output == {"team": "billing", "urgent": True}


async def test_composing(guide, fleet, tmp_path):
    [command] = blocks("composing.md", "markdown")
    skill = "---\ndescription: Brews tea.\n---\nBoil water."
    for name, text in ("commands/hello.md", "Hi."), ("skills/tea/SKILL.md", skill), ("review.md", command):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    page = await guide("composing.md")
    running = await fleet(
        page.app, [Reply(Call("delegate", {"agent": "researcher", "prompt": "Look."})), "Tea.", "Ok."]
    )
    assert (await ask(running, "/hello", "lead")).text == "Ok."
    assert b"tea: Brews tea." in running.api.requests[0].raw and running.api.requests[2].results[0].text == "Tea."

    await guide("composing.md")
    for review in page.review, "review.md":
        running = await fleet(app(tool(lambda: None, name="find_order"), commands=[review, "/cost"]), ["Fine."])
        await ask(running, "/review A17")
        assert running.api.requests[0].prompt == "Review order A17."


async def test_context(guide, fleet):
    page = await guide("context.md")
    running = await fleet(turnfleet.App([page.support]), ["It has shipped. " * 200, "A17 has shipped."])
    await ask(running, agent="support", conversation="c1")

    await guide("context.md", client=running.client)

    assert page.result.status == "completed"
    assert all(words in running.api.requests[1].raw for words in (b"Keep every order id.", b"Keep the open questions."))


async def test_mcp(guide, fleet, tmp_path):
    """Its servers are described but not started: `make test-mcp` does that."""

    @tool
    async def greet(ctx: ToolContext) -> str:
        return (await ctx.ask("Who?", {"type": "object"}))["name"]

    page = await guide("mcp.md")
    (tmp_path / "mcp.json").write_text(*blocks("mcp.md", "json"))
    await guide("mcp.md")
    assert [(server.name, server.trusted) for server in page.support.toolsets] == [("files", True), ("wiki", False)]
    assert page.servers[0].address == page.files.address

    running = await fleet(app(greet), [Reply(Call("greet")), "Hello."])
    await guide("mcp.md", client=running.client, turn=await running.client.send("a", "hi", conversation="c1"))
    assert running.api.requests[1].results[0].text == "Ada"

    assert (await guide("mcp.md")).code.address.program == "cclsp"


async def test_people(guide, fleet):
    page = await guide("people.md")
    refunds = Reply(*[Call("refund", {"cents": 3000})] * 2)
    running = await fleet(turnfleet.App([page.support]), [refunds, "Done.", "Yes."])
    turn = await running.client.send("support", "Refund both.", conversation="c1")
    assert (await first(turn, "approval_requested")).reason == "the refunds add up to more than 50.00"

    await guide("people.md", client=running.client)
    await turn.result()
    assert [result.text for result in running.api.requests[1].results] == ["Refunded."] * 2

    await guide("people.md")
    await ask(running, "Is it coming?", "support", "c1")
    assert all(words in running.api.requests[2].raw for words in (b"This is Bo.", b"A replacement is on its way."))


async def test_tools(guide, fleet, monkeypatch):
    pool, storage = SimpleNamespace(fetchval=AsyncMock(return_value=3)), AsyncMock()
    monkeypatch.setitem(sys.modules, "asyncpg", SimpleNamespace(create_pool=lambda url: nullcontext(pool)))
    monkeypatch.setenv("DATABASE_URL", "unused")
    page = await guide("tools.md")
    await page.test_find_order()
    await guide("tools.md")
    await guide("tools.md")

    script = [Reply(Call("count_orders"), Call("open_door", {"door": 7})), "Done."]
    running = await fleet(app(page.count_orders, page.open_door), script)
    turn = await running.client.send("a", "hi", conversation="c1", context={"customer": "u9"})
    await guide("tools.md", client=running.client, turn=turn, open_the_door="Door {} is open.".format)
    assert [result.text for result in running.api.requests[1].results] == ["3", "Door 7 is open."]

    await guide("tools.md", storage=storage)
    running = await fleet(app(page.save_report, page.discard_reports), [Reply(Call("save_report", {"text": "x"})), "."])
    await ask(running)
    await running.client.delete("c")
    await until(lambda: storage.delete_all.called)
    storage.put.assert_awaited_once_with(f"{storage.delete_all.call_args.args[0]}/report.txt", "x")


async def test_workspace(guide, fleet, tmp_path):
    for program in "bwrap", "rg", "git":
        require(program)
    (tmp_path / "node").mkdir()
    (tmp_path / "origin").mkdir()
    (tmp_path / "origin/fix.patch").write_text("the fix")
    git = "git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm Start"
    await asyncio.to_thread(subprocess.run, git, shell=True, cwd="origin", check=True)
    page = await guide("workspace.md", swap=[("/srv", tmp_path), ("/opt", tmp_path)])
    running = await fleet(page.app, [Reply(Call("bash", {"command": "cat data/orders.csv"})), "Done."])

    await guide("workspace.md", client=running.client, data=b"A17", url=str(tmp_path / "origin"))
    await ask(running, agent="coder", conversation="c1")
    assert (page.patch, running.api.requests[1].results[0].text) == (b"the fix", "A17")

    running = await fleet(turnfleet.App([(await guide("workspace.md")).coder]), ["Found."], tool_workers=0)
    await ask(running, agent="coder")
    assert {"web_search", "web_fetch", "bash"} <= set(running.api.requests[0].tools)


async def test_rate_limits(guide, fleet):
    page = await guide("rate-limits.md", agents=[turnfleet.Agent("a", model="claude-sonnet-5-6")])
    assert (await ask(await fleet(page.app, ["Hello."]))).text == "Hello."


def test_the_scripted_api():
    [source] = blocks("scripted-api.md", "python")
    exec(source, {})  # it holds its own assertions


def rows(page, heading):
    """Of the first table under that heading, each as its cells."""
    section = re.split(rf"^#+ {heading}\n", (DOCS / page).read_text(), flags=re.MULTILINE)[1]
    table = re.search(r"^\|-.*\n((?:\|.*\n)+)", section, re.MULTILINE)[1]
    return [line.split("|")[1:-1] for line in table.splitlines()]


def names(cell):
    return re.findall(r"`(?:await |Compaction\.)?(\w+)[`(]", cell)


def parameters(function):
    return set(inspect.signature(function).parameters)


@pytest.mark.parametrize(
    ("page", "heading", "in_the_code"),
    [
        ("agents.md", "Model options", parameters(turnfleet.ModelOptions)),
        ("agents.md", "Tenant limits", parameters(turnfleet.TenantLimits)),
        ("client.md", "Results", parameters(turnfleet.Result)),
        ("context.md", "Settings", parameters(turnfleet.Compaction)),
        ("mcp.md", "Options", parameters(turnfleet.McpServer)),
        ("people.md", "Hooks", parameters(turnfleet.Hooks) - {"timeout", "max_returns"}),
        ("rate-limits.md", "Setting a limit", parameters(turnfleet.RateLimit)),
        ("scripted-api.md", "The server", parameters(testing.ScriptedAPI)),
        ("tools.md", "Options", set(ToolOptions.__annotations__)),
        ("workspace.md", "The sandbox", parameters(turnfleet.Sandbox)),
        ("workspace.md", "Workspace tools", parameters(turnfleet.workspace_tools)),
    ],
)
def test_a_table_lists_what_the_code_has(page, heading, in_the_code):
    assert {name for cells in rows(page, heading) for name in names(cells[0])} == in_the_code


def test_the_events_and_their_fields_are_those_documented():
    documented = {kind: set(names(fields)) for kinds, fields, _ in rows("client.md", "Events") for kind in names(kinds)}
    assert documented == {kind.type: parameters(kind) - {"id", "turn"} for kind in get_args(turnfleet.Event)}


@pytest.mark.parametrize("name", ["Agent", "Limits", "Permissions", "Prompt", "Hooks"])
def test_fields_that_are_spread_over_the_guides_are_all_named_and_all_exist(name):
    text, fields = "".join(page.read_text() for page in DOCS.glob("*.md")), parameters(getattr(turnfleet, name))
    assert set(re.findall(rf"`{name}\.(\w+)", text)) <= fields
    assert [field for field in fields if not re.search(rf"`({name}[.(])?{field}\b|\b{field}=", text)] == []
