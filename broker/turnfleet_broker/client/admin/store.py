"""The scripts of a whole namespace, each run with the client's deadline."""

import asyncio
import bisect
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable, Sequence
from typing import Any, Self, TypeVar

from turnfleet_broker.client.connections import Connections
from turnfleet_broker.connection.commands import Argument
from turnfleet_broker.connection.shard import Shard
from turnfleet_broker.errors import InvalidRequest, NotFound
from turnfleet_broker.keys import split_key
from turnfleet_broker.namespace import Namespace
from turnfleet_broker.records import START

T = TypeVar("T")

MAX_PAGE = 1000


class Store:
    def __init__(self, namespace: Namespace, timeout: float) -> None:
        self.namespace, self.timeout = namespace, timeout

    @classmethod
    async def of(cls, connections: Connections, *, create: bool = False) -> Self:
        return cls(await connections.namespace(create=create), connections.timeout)

    async def run(self, shard: Shard, script: str, *args: Argument, durable: bool = False) -> Any:
        return await shard.run(script, *args, durable=durable, timeout=self.timeout)

    async def on(self, key: str, script: str, *args: Argument, durable: bool = False) -> Any:
        return await self.run(self.namespace.partition(key), script, key, *args, durable=durable)

    async def everywhere(self, script: str, *args: Argument, durable: bool = False) -> list[Any]:
        return await together(self.run(shard, script, *args, durable=durable) for shard in self.namespace.partitions)

    async def log_page(self, key: str, after: str = START) -> tuple[list[bytes], bool]:
        """An id, its record, the next id, and so on; and whether more follow."""
        verdict, *page = await self.on(key, "read", "", after, "")
        if not page:
            name = repr(split_key(key)[1]) + "".join(f" with a sub-agent {path!r}" for path in key.split("/", 1)[1:])
            raise NotFound(f"there is no conversation {name}" + f" that holds the entry {after}" * (after != START))
        return page[1], verdict == b"more"


async def together(calls: Iterable[Awaitable[T]]) -> list[T]:
    """They share a round trip. When one fails, none is left running."""
    answers = await asyncio.gather(*calls, return_exceptions=True)
    for answer in answers:
        if isinstance(answer, BaseException):
            raise answer
    return answers  # type: ignore[return-value]


async def newest_first(sources: Sequence[AsyncIterator[T]], place: Callable[[T], Any]) -> AsyncGenerator[T]:
    """Merges the partitions' listings, each of which is in falling order of `place`."""
    firsts = await together(anext(source, None) for source in sources)
    heads = sorted((place(item), index, item) for index, item in enumerate(firsts) if item is not None)
    while heads:
        _, index, item = heads.pop()
        yield item
        if (following := await anext(sources[index], None)) is not None:
            bisect.insort(heads, (place(following), index, following))


def check_limit(limit: int) -> None:
    if not isinstance(limit, int) or not 1 <= limit <= MAX_PAGE:
        raise InvalidRequest(f"limit must be between 1 and {MAX_PAGE}, not {limit!r:.40}")


def is_errand(key: str) -> bool:
    """A call outside any turn has a conversation of its own, which is no sub-agent's."""
    return "/!" in key
