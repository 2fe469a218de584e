"""Waiting for facts."""

import asyncio
import inspect
import time

POLL_SECONDS = 0.03


async def within(seconds, fact):
    """What `fact` gives once that is true, or when the time is up."""
    deadline = time.monotonic() + seconds
    while True:
        found = await answer if inspect.isawaitable(answer := fact()) else answer
        if found or time.monotonic() > deadline:
            return found
        await asyncio.sleep(POLL_SECONDS)


async def until(fact, what, seconds=60):
    if found := await within(seconds, fact):
        return found
    raise TimeoutError(f"waited {seconds} s for {what}")
