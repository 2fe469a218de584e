"""An app that uses every feature that has a panel, and the model that makes it do so."""

import asyncio
import os

from tests.context.talk import SUMMARY, prose
from turnfleet import Agent, App, Hooks, ModelOptions, RateLimit, ToolError, tool
from turnfleet.jobs import Schedule, Webhook
from turnfleet.testing import Call, Fault, Pause, Reply

OUTSIDE = "OUTSIDE"
"""Stands in everything that a caller or the model makes up."""

MODEL, FALLBACK, SCARCE = "claude-sonnet-5-6", "claude-sonnet-5-5", "claude-opus-5-6"


@tool(read_only=True)
async def look(seconds: float = 0.02) -> str:
    await asyncio.sleep(seconds)
    return "Found."


@tool(read_only=True, abort_siblings=True)
async def check() -> str:
    await asyncio.sleep(0.1)
    raise ToolError(OUTSIDE)


@tool(approval=True)
async def refund() -> None: ...


@tool(pool="unserved")
async def render() -> None: ...


@tool
async def crash() -> None:
    os._exit(1)


def on_stop(ctx, text):
    if text == "Break the hook.":
        raise RuntimeError(OUTSIDE)


app = App(
    [
        Agent(
            "support",
            model=MODEL,
            system=prose(3000),
            tools=[look, check, refund, render, crash],
            fallback_model=FALLBACK,
            hooks=Hooks(stop=on_stop),
            options=ModelOptions(retry_delay=0.01),
        ),
        Agent("writer", model=MODEL, context_window=10_000),
        Agent("bulk", model=SCARCE),
    ],
    rate_limits={SCARCE: RateLimit(requests=2, period=1)},
    schedules=[Schedule("often", "*/2 * * * * *", "writer", "chat")],
    webhooks=[Webhook("crm", os.getenv("WEBHOOK_URL", "http://127.0.0.1/unused"), secret_env="WEBHOOK_SECRET")],
)

_FIRST_ANSWERS = {
    "chat": "Hello.",
    "look": Reply(Call("look"), Call("look"), Pause(0.3), "Looking."),
    "abort": Reply(Call("look", {"seconds": 60}), Call("check"), Call("look", {"seconds": 60})),
    "hang": Reply(Call("look", {"seconds": 60})),
    "make up": Reply(Call(OUTSIDE), Call("look", {OUTSIDE: 1})),
    "stop oddly": Reply("Hm.", stop_reason=OUTSIDE),
    "fail": Fault(404, type=OUTSIDE, message=OUTSIDE),
    "go on": Reply("First,", stop_reason="pause_turn"),
    "hook": "Break the hook.",
    "write": Reply(prose(9_000), chunk=1 << 20),
    **{name: Reply(Call(name)) for name in ("refund", "render", "crash")},
}


def script(request):
    if request.purpose == "summary":
        return SUMMARY
    if request.prompt == "overload":
        return Fault(529) if request.model == MODEL else "Hello."
    return "Done." if request.step else _FIRST_ANSWERS.get(request.prompt, "Done.")
