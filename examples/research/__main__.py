"""Ask the research agent a question. Progress goes to stderr, and the report to stdout as JSON."""

import argparse
import asyncio
import json
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import scripted
from research import app

from turnfleet import Client, Result, Settings, TurnfleetError
from turnfleet.testing import ScriptedAPI
from turnfleet_broker.embedded import embedded


@asynccontextmanager
async def small_fleet(live: bool) -> AsyncIterator[Client]:
    """What `turnfleet dev research:app` runs, but in this process and on a Redis that is thrown away."""
    async with AsyncExitStack() as stack:
        url, _ = stack.enter_context(embedded(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
        settings = Settings(redis_url=url, namespace="research")
        if live:
            coordinator = app.coordinator(settings)
        else:
            api = await stack.enter_async_context(ScriptedAPI(scripted.model))
            coordinator = app.coordinator(settings, api_url=api.url, api_key="scripted")
        tasks = await stack.enter_async_context(asyncio.TaskGroup())
        for role in (coordinator, app.tool_worker(settings)):
            tasks.create_task(role.run())
            stack.callback(role.drain)
            await role.started.wait()
        yield await stack.enter_async_context(Client(url, namespace=settings.namespace))


async def ask(question: str, live: bool) -> Result:
    async with small_fleet(live) as client:
        turn = await client.send("lead", question)
        numbers: dict[str, int] = {}
        async for event in turn.events():
            if event.type == "tool_started" and event.name == "delegate":
                numbers[event.call_id] = len(numbers) + 1
                print(f"researcher {numbers[event.call_id]}: {event.input['prompt']}", file=sys.stderr)
            elif event.type == "tool_progress":
                print(f"researcher {numbers[event.call_id]}: {event.text}", file=sys.stderr)
        return await turn.result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="?", default=scripted.QUESTION, help="needs --live")
    parser.add_argument("--live", action="store_true", help="use the real API with ANTHROPIC_API_KEY; this costs money")
    options = parser.parse_args()
    if options.question != scripted.QUESTION and not options.live:
        parser.error("the scripted model knows only one question; add --live to ask your own")
    try:
        result = asyncio.run(ask(options.question, options.live))
    except TurnfleetError as error:
        sys.exit(str(error))
    if result.status != "completed":
        sys.exit(f"The turn ended as {result.status}: {result.reason}")
    print(json.dumps(result.output, indent=2))


if __name__ == "__main__":
    main()
