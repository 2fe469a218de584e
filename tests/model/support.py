import asyncio
from typing import NamedTuple

from tests.support.fleet import MODEL, all_events, ask, shown
from turnfleet import Agent, App, ModelOptions, Result, tool
from turnfleet.testing import Call, Reply

OPUS, HAIKU = "claude-opus-5-6", "claude-haiku-5-5"
SHORT_LEASE = {"lease_seconds": 1}
WEB_SEARCH = {"type": "web_search_20260318", "name": "web_search"}


@tool(read_only=True)
async def look(tokens: int = 1) -> str:
    """Look something up."""
    return "fact" * tokens


def quick(**options):
    return ModelOptions(**{"retry_delay": 0.001, **options})


def agent(*tools, name="a", model=MODEL, options=None, **fields):
    return Agent(name, model=model, tools=tools, options=options or quick(), **fields)


def app(*tools, prices=None, tenant_limits=None, **fields):
    return App([agent(*tools, **fields)], prices=prices, tenant_limits=tenant_limits)


def looking(*before, tokens=1, **options):
    return Reply(*before, Call("look", {"tokens": tokens}), **options)


def cut_off(*parts):
    return Reply(*parts, stop_reason="max_tokens")


def endless(*parts):
    return Reply(*parts, asyncio.Event())


def search(number=1):
    """The API's own call, and its result."""
    id = f"srvtoolu_{number}"
    return (
        {"type": "server_tool_use", "id": id, "name": "web_search", "input": {"query": "q"}},
        {"type": "web_search_tool_result", "tool_use_id": id, "content": []},
    )


class Heard(NamedTuple):
    """What a listener got of one turn."""

    result: Result
    codes: list[str]
    discards: int
    text: str
    events: list

    @property
    def ending(self):
        return self.result.status, self.result.reason


async def hear(turn):
    events = await all_events(turn)
    codes = [event.code for event in events if event.type == "status"]
    return Heard(events[-1].result, codes, sum(event.type == "discard" for event in events), shown(events), events)


async def listen(running, text="hi", agent="a", conversation="c", **options):
    return await hear(await running.client.send(agent, text, conversation=conversation, **options))


async def goes_on(running, **options):
    """Assert that the API takes the next turn's request at once, and return that request."""
    rejected, running.api.script = len(running.api.rejected), lambda _: "Still here."
    result = await ask(running, "And now?", **options)
    assert (result.status, result.text, running.api.rejected[rejected:]) == ("completed", "Still here.", []), result
    return running.api.requests[-1]


async def replace_coordinator(running, app=None):
    await running.drain(running.coordinators[-1])
    await running.add_coordinator(app)


def block_types(request):
    return [block["type"] for message in request.messages for block in message["content"]]
