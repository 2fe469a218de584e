"""Small helpers for tests that run a fleet in their own event loop."""

import asyncio
import inspect
from collections import defaultdict
from contextlib import aclosing

from turnfleet import Agent, App, ToolContext, ToolError, tool
from turnfleet.testing import Call
from turnfleet_broker.keys import conversation_key
from turnfleet_broker.records import START, decode_entries

MODEL = "claude-sonnet-5-6"


def app(*tools, name="a", model=MODEL, **options):
    return App([Agent(name, model=model, tools=tools, **options)])


async def until(fact, timeout=20):
    async with asyncio.timeout(timeout):
        while not (await found if inspect.isawaitable(found := fact()) else found):
            await asyncio.sleep(0.005)


async def first(turn, type, **fields):
    async with aclosing(turn.events()) as events:
        async for event in events:
            if event.type == type and all(getattr(event, name) == value for name, value in fields.items()):
                return event
    raise AssertionError(f"the turn ended without a {type} event: {await turn.result()}")


async def all_events(turn, after=None):
    return [event async for event in turn.events(after)]


async def ask(running, text="hi", agent="a", conversation="c", **options):
    return await (await running.client.send(agent, text, conversation=conversation, **options)).result()


def shown(events, kind="text"):
    """The text, or the thinking, that a listener ends up with."""
    kept = streaming = ""
    for event in events:
        if event.type == kind:
            streaming += event.text
        elif event.type == "message":
            kept, streaming = kept + streaming, ""
        elif event.type == "discard":
            streaming = ""
    return kept + streaming


async def log_of(running, conversation="c", kind=object):
    key, tail, records = conversation_key(running.client.tenant, conversation), START, []
    while True:
        verdict, _, flat, _ = await running.client._connections.run("read", key, "", tail, "")
        for entry in decode_entries(flat):
            tail = entry.id
            records += [entry.record] * isinstance(entry.record, kind)
        if verdict == b"all":
            return records


async def take_until(events, last):
    """The events up to and including the first that `last` holds for."""
    taken = []
    async with aclosing(events):
        async for event in events:
            taken.append(event)
            if last(event):
                return taken
    raise AssertionError(f"the events ended too soon: {taken}")


def without_breakpoints(value):
    """Cache breakpoints move from request to request, and are no part of the prefix."""
    if isinstance(value, dict):
        return {name: without_breakpoints(item) for name, item in value.items() if name != "cache_control"}
    return [*map(without_breakpoints, value)] if isinstance(value, list) else value


def outcomes(events):
    """How each call ended, by the label that `call` gave it."""
    ended = (event for event in events if event.type == "tool_result" and not event.late)
    return {event.tool_use_id.removeprefix("toolu_"): event.outcome for event in ended}


def call(name, label, **behaviour):
    """A call to a tool of a `Workbench`."""
    return Call(name, {"label": label, **behaviour}, id=f"toolu_{label}")


class Workbench:
    """Makes tools that keep a trace: "+a" when the call labelled a starts, "-a" when it ends, "!a" if interrupted."""

    def __init__(self):
        self.trace = []
        self.contexts = defaultdict(list)
        self._released = defaultdict(asyncio.Event)

    def tool(self, name, **options):
        async def run(ctx: ToolContext, label: str, held: bool = False, fails: bool = False) -> str:
            self.trace.append(f"+{label}")
            self.contexts[label].append(ctx)
            try:
                if held:
                    await self._released[label].wait()
            except asyncio.CancelledError:
                self.trace.append(f"!{label}")
                raise
            self.trace.append(f"-{label}")
            if fails:
                raise ToolError(f"{label} failed")
            return f"{label} done"

        return tool(run, name=name, **options)

    def app(self, *more_tools, **options):
        return app(self.tool("read", read_only=True), self.tool("write"), *more_tools, **options)

    def release(self, *labels):
        for label in labels:
            self._released[label].set()

    async def reached(self, *marks):
        await until(lambda: set(marks) <= set(self.trace))
