"""What is measured. A case sets its scene, which is not counted, and returns the work, which is."""

import asyncio
import base64
import functools
import io
import random
import secrets
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple

from PIL import Image

from benchmarks import rig
from benchmarks.app import prose
from benchmarks.wide.interfaces import Interface
from turnfleet import Selection

CROWD = "conversations"
"""The unit of the cases in which the request stays the same, and only the namespace grows."""

Work = Callable[[], Awaitable[Any]]


class Case(NamedTuple):
    name: str
    size: int
    unit: str
    needs: str
    """The method that an interface must have."""
    prepare: Callable[[Interface, int], Awaitable[Work]]


CASES: list[Case] = []


def case(size: int, unit: str, needs: str = "ask") -> Callable[[Any], None]:
    return lambda prepare: CASES.append(Case(prepare.__name__.rstrip("_"), size, unit, needs, prepare))


def one_turn(name: str, size: int, unit: str, prompt: str = "", agent: str = "bench", needs: str = "ask") -> None:
    async def prepare(via: Interface, n: int) -> Work:
        return partial(getattr(via, needs), f"{prompt or name} {n}", agent.format(n))

    CASES.append(Case(name, size, unit, needs, prepare))


one_turn("schemas", 50, "tools with schemas of 4 KB", "large", agent="tools-{}")
one_turn("reads", 100, "reads in a reply")
one_turn("writes", 20, "writes in a reply")
one_turn("hooks", 20, "calls with two hooks", "reads", agent="hooked")
one_turn("approvals", 10, "approvals in a reply", "refunds", needs="ask_and_approve")
one_turn("cancel", 100, "calls that wait for approval", "refunds", needs="ask_and_cancel")
one_turn("subagents", 10, "sub-agents")
one_turn("result", 1_000_000, "characters in a result")
one_turn("rows", 2000, "rows in a result")
one_turn("argument", 20_000, "characters in a call")
one_turn("progress", 100, "progress reports")
one_turn("text", 20_000, "characters in a reply")
one_turn("thinking", 20_000, "characters of thinking")
one_turn("paced", 25, "deltas, 4 ms apart")
one_turn("steps", 10, "steps in a turn")


@case(30_000, "characters of input")
async def input_(via: Interface, n: int) -> Work:
    return partial(via.ask, prose(n))


@case(3, "images of 500 KB")
async def images(via: Interface, n: int) -> Work:
    return partial(via.ask, [*map(_image, range(n)), {"type": "text", "text": "What are these?"}])


@case(200, "messages to start with", "ask_with_history")
async def history(via: Interface, n: int) -> Work:
    messages = [{"role": ("user", "assistant")[number % 2], "content": prose(200)} for number in range(n)]
    return partial(via.ask_with_history, messages)


@case(10, "turns queued in one conversation", "ask_all")
async def turns(via: Interface, n: int) -> Work:
    return partial(via.ask_all, ["text 200"] * n, conversation=secrets.token_hex(8))


@case(5, "turns of 4 steps in a small window", "ask_all")
async def compaction(via: Interface, n: int) -> Work:
    return partial(via.ask_all, ["steps 4"] * n, "compacting", secrets.token_hex(8))


@case(30, "conversations at once", "ask_all")
async def burst(via: Interface, n: int) -> Work:
    return partial(via.ask_all, ["text 200"] * n)


@case(20, "turns, then one more")
async def next_turn(via: Interface, n: int) -> Work:
    return partial(via.ask, "text 200", conversation=await _copy(via, n))


def on_conversation(name: str) -> None:
    async def prepare(via: Interface, n: int) -> Work:
        return partial(getattr(via, name), await _copy(via, n))

    CASES.append(Case(name, 20, "turns", name, prepare))


for _name in "messages", "replay", "fork", "show", "export", "delete":
    on_conversation(_name)


@case(20, "turns", "import_")
async def import_(via: Interface, n: int) -> Work:
    conversation = await _copy(via, n)
    lines = await via.helper.export(conversation)
    await via.helper.delete(conversation)
    return partial(via.import_, lines)


def in_crowd(name: str, needs: str, **arguments: Any) -> None:
    async def prepare(via: Interface, n: int) -> Work:
        await _crowd(via, n)
        return partial(getattr(via, needs), **arguments)

    CASES.append(Case(name, 10_000, CROWD, needs, prepare))


in_crowd("list", "list")
in_crowd("list_label", "list", labels={"customer": "7"})
in_crowd("list_state", "list", state="failed")
in_crowd("show_one", "show", conversation="crowd-7")
in_crowd("status", "status")


@functools.cache
def _image(seed: int) -> dict[str, Any]:
    Image.frombytes("RGB", (408, 408), random.Random(seed).randbytes(3 * 408**2)).save(file := io.BytesIO(), "PNG")
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(file.getvalue()).decode()}
    return {"type": "image", "source": source}


async def _copy(via: Interface, turns: int) -> str:
    """A new conversation with that many turns, each of two steps."""
    original = f"long-{turns}"
    if not (await via.helper.client.messages(original, limit=2)).messages:
        for _ in range(turns):
            await via.helper.ask("result 500", conversation=original)
    return await via.helper.fork(original)


async def _crowd(via: Interface, size: int) -> None:
    """Conversations with ten to a customer. They are paused, as it would take minutes to answer them."""
    client, crowd = via.helper.client, Selection(labels={"crowd": "yes"})
    await client.admin.pause(crowd)
    newest = (await client.admin.conversations(crowd, limit=1)).conversations
    done = int(newest[0].id.removeprefix("crowd-")) // 500 * 500 + 500 if newest else 0
    for start in range(done, size, 500):
        sends = (
            client.send(rig.AGENT, "hi", conversation=f"crowd-{n}", labels={"crowd": "yes", "customer": str(n // 10)})
            for n in range(start, start + 500)
        )
        await asyncio.gather(*sends)
    while (await client.admin.conversations(Selection(state="queued"), limit=1)).conversations:
        await asyncio.sleep(0.1)
