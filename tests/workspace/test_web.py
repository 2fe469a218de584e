from tests.support.fleet import MODEL, ask
from turnfleet import Agent, App, ModelOptions, workspace_tools
from turnfleet.testing import Call, Reply

SEARCH = {"type": "web_search_20260318", "name": "web_search", "max_uses": 5}
FETCH = {"type": "web_fetch_20260318", "name": "web_fetch"}

URL = "https://example.com/notes"
PAGE = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "Version 2"}}
BROWSING = [
    {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "release notes"}},
    {
        "type": "web_search_tool_result",
        "tool_use_id": "srvtoolu_1",
        "content": [{"type": "web_search_result", "url": URL, "title": "Notes", "encrypted_content": "opaque"}],
    },
    {"type": "server_tool_use", "id": "srvtoolu_2", "name": "web_fetch", "input": {"url": URL}},
    {
        "type": "web_fetch_tool_result",
        "tool_use_id": "srvtoolu_2",
        "content": {"type": "web_fetch_result", "url": URL, "content": PAGE},
    },
]


async def test_the_api_searches_and_fetches_and_the_pool_runs_only_its_own_tools(fleet, root):
    agent = Agent("a", model=MODEL, tools=workspace_tools(root), options=ModelOptions(server_tools=[SEARCH, FETCH]))
    script = [Reply(*BROWSING, Call("write", {"path": "version", "content": "2"})), "Done."]
    running = await fleet(App([agent]), script)

    assert (await ask(running)).text == "Done."

    last = running.api.requests[-1]
    assert {"web_search", "web_fetch"} <= set(last.tools)
    assert last.messages[-2]["content"][:4] == BROWSING
    assert [result.text for result in last.results] == ["Wrote version."]
    assert running.api.rejected == []
