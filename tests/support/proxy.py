"""A TCP proxy in front of Redis that breaks connections in chosen ways. It reads plain RESP, so no TLS."""

import asyncio
import re
import socket
import struct
import threading
from collections import deque
from contextlib import closing, suppress
from dataclasses import dataclass, field

LOOPBACK = "127.0.0.1"
LONGEST_LINE = 1 << 30  # fakeredis sends even large values as one line
NO_LINGER = struct.pack("ii", 1, 0)
SUBSCRIBED = re.compile(rb"[*>]3\r\n\$\d+\r\n[ps]?subscribe\r\n")
PUBLISHED = re.compile(rb"[*>][34]\r\n\$\d+\r\n[ps]?message\r\n")
NOT_APPLIED = (b"-NOSCRIPT", b"-MOVED", b"-ASK", b"-TRYAGAIN")  # the client will send such a request again


async def read_frame(reader):
    """The bytes of one whole request or reply."""
    parts, missing = [], 1
    while missing:
        line = await reader.readuntil(b"\r\n")
        parts.append(line)
        missing -= 1
        kind = line[:1]
        if kind in b"$=" and (size := int(line[1:])) >= 0:
            parts.append(await reader.readexactly(size + 2))
        elif kind in b"*>~%":
            missing += max(int(line[1:]), 0) * (2 if kind == b"%" else 1)
    return b"".join(parts)


@dataclass(eq=False)
class Loss:
    matching: bytes
    happened: threading.Event = field(default_factory=threading.Event)


@dataclass(eq=False)
class Link:
    """A client's connection, and ours to the server on its behalf."""

    client: asyncio.StreamWriter
    server: asyncio.StreamWriter
    unanswered: deque = field(default_factory=deque)  # for each request, the losses that it matches
    subscribed: bool = False
    black_holed: bool = False

    def close(self):
        self.client.close()
        self.server.close()


class Proxy:
    """A context manager. It runs in a thread of its own, and each method has taken effect when it returns."""

    def __init__(self, target_port):
        self._target_port = target_port
        self._links = set()
        self._losses = []
        self._muted = self._refusing = False

    def __enter__(self):
        listening = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(listening)), name="proxy", daemon=True)
        self._thread.start()
        assert listening.wait(10), "the proxy did not start"
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    @property
    def url(self):
        return f"redis://{LOOPBACK}:{self.port}"

    @property
    def connections(self):
        """How many connections are open and being forwarded."""
        return self._in_thread(lambda: len(self._working()))

    @property
    def subscribers(self):
        """How many of those have subscribed to something."""
        return self._in_thread(lambda: sum(link.subscribed for link in self._working()))

    def drop_all(self):
        """Close every connection that is being forwarded."""
        self._in_thread(lambda: [link.close() for link in self._working()])

    def reset_all(self):
        """Like `drop_all`, but with a TCP reset, as from a firewall that has forgotten them."""

        def reset():
            for link in self._working():
                link.client.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, NO_LINGER)
                link.close()

        self._in_thread(reset)

    def black_hole(self, only_subscribers=False):
        """Leave the present connections half-open for good: nothing is forwarded or closed. New ones work."""

        def swallow():
            for link in self._links:
                link.black_holed |= link.subscribed or not only_subscribers

        self._in_thread(swallow)

    def lose_reply(self, matching):
        """Let the server apply the next request that holds `matching`, then close in place of replying.

        Returns a `threading.Event` that is set when that has happened.
        """
        loss = Loss(matching)
        self._in_thread(lambda: self._losses.append(loss))
        return loss.happened

    def mute_pubsub(self, on):
        """Drop published messages. Confirmations and pongs still pass, so a subscriber notices nothing."""
        self._muted = on

    def refuse(self, on):
        """Close each new connection at once."""
        self._refusing = on

    def _in_thread(self, function):
        async def call():
            return function()

        return asyncio.run_coroutine_threadsafe(call(), self._loop).result()

    def _working(self):
        return [link for link in self._links if not (link.black_holed or link.client.is_closing())]

    async def _serve(self, listening):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        listener = await asyncio.start_server(self._connect, LOOPBACK, 0, backlog=512, limit=LONGEST_LINE)
        self.port = listener.sockets[0].getsockname()[1]
        listening.set()
        await self._stop.wait()
        listener.close()  # `asyncio.run` now cancels each `_connect`

    async def _connect(self, requests, client):
        # Cancellation ends here because Python 3.11 logs a cancelled connection handler as an error.
        with suppress(OSError, asyncio.CancelledError), closing(client):
            if self._refusing:
                return
            replies, server = await asyncio.open_connection(LOOPBACK, self._target_port, limit=LONGEST_LINE)
            link = Link(client, server)
            self._links.add(link)
            try:
                await asyncio.gather(
                    self._pump(link, requests, server, self._pass_request),
                    self._pump(link, replies, client, self._pass_reply),
                )
            finally:
                self._links.remove(link)
                link.close()

    async def _pump(self, link, source, sink, passes):
        with suppress(OSError, asyncio.IncompleteReadError):
            while not sink.is_closing():
                frame = await read_frame(source)
                if not link.black_holed and passes(link, frame):
                    sink.write(frame)
                    await sink.drain()
        if not link.black_holed:
            link.close()

    def _pass_request(self, link, request):
        link.unanswered.append([loss for loss in self._losses if loss.matching in request])
        return True

    def _pass_reply(self, link, reply):
        link.subscribed = link.subscribed or bool(SUBSCRIBED.match(reply))
        if link.subscribed and PUBLISHED.match(reply):
            return not self._muted
        for loss in link.unanswered.popleft() if link.unanswered else ():
            if loss in self._losses and not reply.startswith(NOT_APPLIED):
                self._losses.remove(loss)
                loss.happened.set()
                link.close()
                return False
        return True
