"""The app whose load the scalers' queries are asked about."""

import asyncio
from pathlib import Path

from turnfleet import Agent, App, RateLimit, tool


async def wait(path: str) -> str:
    """Wait until a file exists."""
    while not Path(path).exists():
        await asyncio.sleep(0.02)
    return "it does"


@tool(approval=True)
def ask() -> str:
    """Needs a person."""
    return "done"


tools = [ask, *(tool(wait, name=f"wait_in_{pool}", pool=pool) for pool in ("default", "workspace"))]
app = App(
    [Agent("free", model="claude-sonnet-5-6", tools=tools), Agent("limited", model="claude-haiku-5-5")],
    rate_limits={"claude-haiku-5-5": RateLimit(requests=1, period=3600)},
)
