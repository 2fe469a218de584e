"""Two zones, each with a way of its own to Redis that can be broken.

A zone has a proxy before each data node, and a front before each sentinel that rewrites the nodes' ports to the
proxies'. So workers and clients use a plain Sentinel URL and follow real failovers, and all their traffic passes
a proxy. Replication and the sentinels' own traffic go direct.
"""

import asyncio
from contextlib import AsyncExitStack, closing, suppress
from functools import partial

from tests.support.proxy import LOOPBACK, Proxy, read_frame
from tests.support.servers.sentinel import NAME


class Zone:
    def __init__(self, redis):
        self._redis = redis
        self._relays = set()  # asyncio itself forgets one whose client has gone
        self.stuck_with = None  # a node that this zone is told is the primary, whatever the sentinels say

    async def __aenter__(self):
        async with AsyncExitStack() as stack:
            self._proxies = {node: stack.enter_context(Proxy(node.port)) for node in self._redis.nodes}
            addresses = []
            for sentinel in self._redis.sentinels:
                front = await asyncio.start_server(partial(self._relay, sentinel), LOOPBACK, 0)
                stack.callback(front.close)
                addresses.append(f"{LOOPBACK}:{front.sockets[0].getsockname()[1]}")
            self.url = f"redis+sentinel://{','.join(addresses)}/{NAME}"
            self._cleanup = stack.pop_all()
        return self

    async def __aexit__(self, *_):
        await self._cleanup.aclose()

    @property
    def proxies(self):
        return self._proxies.values()

    async def _relay(self, sentinel, requests, client):
        self._relays.add(task := asyncio.current_task())
        task.add_done_callback(self._relays.discard)
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError), closing(client):
            replies, server = await asyncio.open_connection(LOOPBACK, sentinel.port)
            with closing(server):
                while True:
                    server.write(await read_frame(requests))
                    client.write(self._redirected(await read_frame(replies)))

    def _redirected(self, reply):
        for node in self._proxies:
            reply = reply.replace(_bulk(node.port), _bulk(self._proxies[self.stuck_with or node].port))
        return reply


def _bulk(port):
    return b"$%d\r\n%d\r\n" % (len(str(port)), port)
