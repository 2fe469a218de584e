"""Small helpers for tests that run a fleet in their own event loop."""

import asyncio
import inspect
from contextlib import aclosing

from turnfleet import Agent, App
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


def shown(events):
    """The text that a listener ends up with."""
    kept = streaming = ""
    for event in events:
        if event.type == "text":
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
