"""The app that `rig.fleet` runs, and its model. A prompt says what the model is to do, as in "calls 100"."""

import functools
import random
from typing import Annotated

import msgspec

from turnfleet import Agent, App, Hooks, Limits, Tool, ToolContext, tool
from turnfleet.testing.api import Answer, Call, Reply, Request, Thinking

MODEL = "claude-sonnet-5-6"
TOOL_COUNTS = 50, 500


@functools.cache
def prose(size: int) -> str:
    """With what JSON has to escape, and characters of up to four bytes."""
    words = ["the", "order", "shipped", "naïve", '"quoted"', "C:\\path", "line\n", "日本語", "🙂", "42.5", "{}"]
    return " ".join(random.Random(size).choices(words, k=size // 3))[:size]


@tool(read_only=True)
async def look(size: int, note: str = "") -> str:
    """Answer with this many characters."""
    return prose(size)


@tool(read_only=True)
async def rows(count: int) -> list[dict[str, object]]:
    """Answer with data."""
    return [{"id": n, "name": prose(40), "tags": ["a", "b"]} for n in range(count)]


async def write(ctx: ToolContext, number: int, reports: int = 0) -> str:
    """Pretend to change something."""
    for report in range(reports):
        ctx.progress(f"step {report}")
    return "written"


def large_tool(number: int) -> Tool:
    text = Annotated[str, msgspec.Meta(description=prose(100), max_length=80)]
    form = msgspec.defstruct(f"Form{number}", [(f"field_{n}", text, "") for n in range(20)])

    async def fill(fields: form) -> str:
        return "done"

    return tool(fill, name=f"tool_{number}", description=prose(400), read_only=True)


def agent(name: str, **options: object) -> Agent:
    return Agent(name, model=MODEL, max_tokens=128_000, max_steps=1000, **{"tools": _TOOLS, **options})


async def no_objection(*_: object) -> None:
    pass


_TOOLS = [look, rows, tool(write), tool(write, name="refund", approval=True)]
_LARGE = [large_tool(number) for number in range(max(TOOL_COUNTS))]
app = App(
    [
        agent("bench", subagents=[agent("helper")], limits=Limits(subagents=1000)),
        agent("hooked", hooks=Hooks(before_tool=no_objection, after_tool=no_objection)),
        agent("compacting", context_window=30_000),
        *(agent(f"tools-{count}", tools=_LARGE[:count], context_window=1_000_000) for count in TOOL_COUNTS),
    ]
)


def script(request: Request) -> Answer:
    if request.purpose == "summary":
        return prose(1000)
    kind, _, number = request.prompt.partition(" ")
    size = int(number) if number.isdigit() else 0
    if kind in ("steps", "live"):  # each as in the yardstick's `tools`
        calls = [Call("look", {"size": 1024})] * 3 * (request.step < size - 1)
        return Reply(prose(720), *calls, chunk=12, delay=0.025 * (kind == "live"))
    if request.step:
        return "Done."
    match kind:
        case "text":
            return Reply(prose(size))
        case "paced":
            return Reply(prose(12 * size), chunk=12, delay=0.004)
        case "thinking":
            return Reply(Thinking(prose(size)), "Done.")
        case "reads":
            return Reply(*(Call("look", {"size": 100, "note": str(n)}) for n in range(size)))
        case "writes" | "refunds":
            return Reply(*(Call(kind[:-1], {"number": n}) for n in range(size)))
        case "progress":
            return Reply(Call("write", {"number": 0, "reports": size}))
        case "argument":
            return Reply(Call("look", {"size": 10, "note": prose(size)}))
        case "result":
            return Reply(Call("look", {"size": size}))
        case "rows":
            return Reply(Call("rows", {"count": size}))
        case "subagents":
            return Reply(*[Call("delegate", {"agent": "helper", "prompt": "result 1000"})] * size)
        case "large":
            return Reply(Call("tool_0", {"fields": {"field_0": "x"}}))
    return "Done."
