"""The `fleet` fixture. Pytest loads this module for every project, so it imports little until it is used."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from turnfleet.testing.fleet import Fleet

try:
    from pytest_asyncio import fixture as async_fixture
except ImportError:  # anyio's plugin runs plain async fixtures
    async_fixture = pytest.fixture  # type: ignore[assignment]


@pytest.fixture(scope="session")
def fleet_redis_url() -> Iterator[str]:
    """Redis in memory. Override this fixture to test on a real server."""
    from turnfleet_broker.embedded import in_memory

    with in_memory() as url:
        yield url


@async_fixture
async def fleet(fleet_redis_url: str) -> AsyncIterator[Callable[..., Awaitable["Fleet"]]]:
    """`await fleet(app, script)` starts a `Fleet`, which runs until the test ends."""
    from turnfleet.testing.fleet import Fleet

    async with AsyncExitStack() as stack:

        def start(*args: Any, **options: Any) -> Awaitable[Fleet]:
            return stack.enter_async_context(Fleet(*args, **{"redis_url": fleet_redis_url, **options}))

        yield start
