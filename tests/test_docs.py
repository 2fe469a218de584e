"""The snippets that a new user copies, and the lists that must match the code."""

import re
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import get_args

import pytest

from turnfleet import Event
from turnfleet.testing import Call, Reply

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def run_snippets(page, monkeypatch, **given):
    module = ModuleType("snippet")
    monkeypatch.setitem(sys.modules, "snippet", module)
    vars(module).update(given)
    for code in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        exec(code, vars(module))
    return module


async def test_the_readmes_agent_and_caller_work_together(fleet, monkeypatch, capsys):
    async def refund(customer, order_id, cents, key):
        return f"{cents} to {customer}"

    readme = run_snippets("README.md", monkeypatch, payments=SimpleNamespace(refund=refund))
    running = await fleet(readme.app, [Reply(Call("refund", {"order_id": "A17", "cents": 5})), "Refunded."])
    monkeypatch.setenv("TURNFLEET_REDIS_URL", running.settings.redis_url)
    monkeypatch.setenv("TURNFLEET_NAMESPACE", running.settings.namespace)

    assert (await readme.main()).status == "completed"
    assert capsys.readouterr().out == "Refunded."
    assert running.api.requests[1].results[0].text == "5 to u9"


async def test_the_tests_in_the_testing_guide_pass(fleet, monkeypatch):
    guide = run_snippets("docs/testing.md", monkeypatch)
    await guide.test_a_tool_is_a_function()
    await guide.test_a_turn(fleet)


def test_every_event_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    assert [kind.type for kind in get_args(Event) if f"`{kind.type}" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
