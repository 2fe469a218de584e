"""Asking sentinels, or a node of a Cluster, which servers are primary. None of them may hold us up for long."""

import asyncio
from typing import NamedTuple

from redis import exceptions

from turnfleet_broker.connection.commands import pack
from turnfleet_broker.connection.link import Link, NoAnswer, within
from turnfleet_broker.connection.url import Address


class Layout(NamedTuple):
    first_slots: list[int]
    primaries: list[Address]
    """Each serves from its first slot up to the next one's."""
    informants: list[Address]
    """Whom to ask next time, besides the URL's hosts."""


async def ask_sentinels(sentinels: list[Link], service: str, seconds: float) -> Layout:
    """The newest word of a majority, or of all who answer. One that was cut off names the old primary."""
    asking = [asyncio.ensure_future(within(seconds, _ask_sentinel(each, service))) for each in sentinels]
    answers: list[tuple[int, Address]] = []
    errors: list[exceptions.RedisError] = []
    try:
        for answer in asyncio.as_completed(asking):
            try:
                answers.append(await answer)
            except exceptions.RedisError as error:
                errors.append(error)
            if len(answers) > len(sentinels) / 2:
                break
    finally:
        for task in asking:
            task.cancel()
        await asyncio.gather(*asking, return_exceptions=True)
    if not answers:  # a refusal says more than a dead sentinel does
        raise min(errors, key=lambda error: type(error) in (exceptions.ConnectionError, NoAnswer))
    return Layout([0], [max(answers)[1]], [])


async def _ask_sentinel(link: Link, service: str) -> tuple[int, Address]:
    state, (host, port) = await asyncio.gather(
        link.call(pack("SENTINEL", "MASTER", service)), link.call(pack("SENTINEL", "GET-MASTER-ADDR-BY-NAME", service))
    )
    return int(state[state.index(b"config-epoch") + 1]), (host.decode(), int(port))


async def ask_cluster(node: Link, its_host: str, seconds: float) -> Layout:
    asking = asyncio.gather(node.call(pack("CLUSTER", "INFO")), node.call(pack("CLUSTER", "SLOTS")))
    health, ranges = await within(seconds, asking)
    if b"cluster_state:ok" not in health or not ranges:  # one that was cut off still names itself
        raise exceptions.ConnectionError("the cluster is down")
    ranges.sort(key=lambda each: each[0])
    shards = [[(host.decode() if host else its_host, port) for host, port, *_ in each[2:]] for each in ranges]
    nodes = dict.fromkeys(address for shard in shards for address in shard)
    return Layout([each[0] for each in ranges], [shard[0] for shard in shards], list(nodes))
