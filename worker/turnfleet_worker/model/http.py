"""Streaming POSTs to one URL, over HTTP/1.1 connections that are kept alive.

A reply comes in hundreds of tiny chunks. General clients run Python for each, which took a third of a coordinator's
CPU. Here httptools gathers all that one read brings, and no task is woken until the reply has ended.
"""

import asyncio
import base64
import socket
import urllib.request
from collections.abc import Callable, Mapping
from functools import cached_property
from ssl import SSLContext
from typing import cast

import aiohappyeyeballs
import httptools
import httpx2
from yarl import URL

_CONNECT_SECONDS = 10
_IDLE_SECONDS = 30
_MAX_HEAD_BYTES = 1 << 18

OnHead = Callable[[int, Mapping[str, str]], Callable[[bytes], None]]
"""Takes a response's status and headers, whose names are in lower case. Returns what is to take its body."""


class Overdue(TimeoutError):
    """The response kept coming, but did not end in time."""


class ProxyRefused(ConnectionError):
    """It would not open a tunnel."""


class Endpoint:
    """Uses the proxy and the certificates that the environment names. It follows no redirect and never retries."""

    def __init__(self, url: URL) -> None:
        self._url, self._proxy = url, _proxy_for(url)
        self._idle: dict[_Connection, None] = {}
        forwarded = self._proxy and url.scheme == "http"
        self._start = f"POST {url if forwarded else url.raw_path_qs} HTTP/1.1\r\n".encode()
        self._start += header_lines({"Host": url.host_port_subcomponent or "", "Accept-Encoding": "identity"})
        self._start += _login(self._proxy) if self._proxy and forwarded else b""

    async def post(self, headers: bytes, body: bytes, on_head: OnHead, *, silence: float, most: float) -> None:
        """Return when the response has ended. Raises `OSError`, or what a callback raises."""
        if not (connection := self._reuse()):
            async with asyncio.timeout(_CONNECT_SECONDS):
                connection = await self._connect()
        head = b"%b%bContent-Length: %d\r\n\r\n" % (self._start, headers, len(body))
        try:
            await connection.exchange([head, body], on_head, silence, most)
        except BaseException:
            connection.end(None)
            connection.transport.abort()  # which also tells the API to stop
            raise
        self._idle[connection] = None
        connection.rest(self._idle.pop)

    def close(self) -> None:
        for connection in self._idle:
            connection.transport.abort()

    def _reuse(self) -> "_Connection | None":
        """The one used last, so that those which are not needed time out."""
        while self._idle:
            if not (connection := self._idle.popitem()[0]).transport.is_closing():
                return connection
        return None

    @cached_property
    def _tls(self) -> SSLContext:
        return httpx2.create_ssl_context()

    async def _connect(self) -> "_Connection":
        loop, hop = asyncio.get_running_loop(), self._proxy or self._url
        addresses = await loop.getaddrinfo(hop.raw_host, hop.port, type=socket.SOCK_STREAM)
        opened = await aiohappyeyeballs.start_connection(addresses, happy_eyeballs_delay=0.25)
        tls, name = (self._tls, hop.raw_host) if hop.scheme == "https" else (None, None)
        _, connection = await loop.create_connection(_Connection, sock=opened, ssl=tls, server_hostname=name)
        if self._proxy and self._url.scheme == "https":
            try:
                return await self._tunnel(connection, self._proxy)
            except BaseException:
                connection.transport.abort()
                raise
        return connection

    async def _tunnel(self, outer: "_Connection", proxy: URL) -> "_Connection":
        def on_head(status: int, _: Mapping[str, str]) -> Callable[[bytes], None]:
            outer.end(None if status == 200 else ProxyRefused(f"the proxy answered HTTP {status}"))
            return lambda _: None

        target = f"{self._url.host_subcomponent}:{self._url.port}".encode()
        request = b"CONNECT %b HTTP/1.1\r\nHost: %b\r\n%b\r\n" % (target, target, _login(proxy))
        await outer.exchange([request], on_head, _CONNECT_SECONDS, _CONNECT_SECONDS)
        inner, loop = _Connection(), asyncio.get_running_loop()
        transport = await loop.start_tls(outer.transport, inner, self._tls, server_hostname=self._url.raw_host)
        inner.transport = cast(asyncio.Transport, transport)
        return inner


class _Connection(asyncio.Protocol):
    """The `on_` methods are the parser's callbacks."""

    transport: asyncio.Transport

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._chunks: list[bytes] = []
        self.on_body = self._chunks.append
        self._parser = httptools.HttpResponseParser(self)
        self._ended: asyncio.Future[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._forget: Callable[[_Connection, None], None] | None = None

    def exchange(self, request: list[bytes], on_head: OnHead, silence: float, most: float) -> asyncio.Future[None]:
        self._on_head: OnHead | None = on_head
        self._on_data: Callable[[bytes], None] | None = None
        self._headers: dict[str, str] = {}
        self._status = self._head_bytes = 0
        self._complete = self._keep_alive = False
        self._ended = ended = self._loop.create_future()
        self._heard_at = self._loop.time()
        self._watch(silence, self._heard_at + most)
        self.transport.writelines(request)
        return ended

    def end(self, error: Exception | None) -> None:
        ended, self._ended, self._on_head, self._on_data = self._ended, None, None, None
        if self._timer:
            self._timer.cancel()
        if ended and not ended.done():
            ended.set_exception(error) if error else ended.set_result(None)

    def rest(self, forget: Callable[["_Connection", None], None]) -> None:
        self._forget = forget
        # A server may answer before it has read the whole request.
        if self._keep_alive and not self.transport.is_closing() and not self.transport.get_write_buffer_size():
            self._timer = self._loop.call_later(_IDLE_SECONDS, self.transport.abort)
        else:
            self.transport.abort()
            forget(self, None)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def connection_lost(self, error: Exception | None) -> None:
        if self._forget:
            self._forget(self, None)
        # Whether a body is whole is for its reader to say: some servers end theirs by closing.
        self.end(error or (None if self._ended and self._status else ConnectionResetError()))

    def data_received(self, data: bytes) -> None:
        if not self._ended or self._ended.done():
            return self.transport.abort()
        self._heard_at = self._loop.time()
        try:
            self._parser.feed_data(data)
            if not self._status:
                self._head_bytes += len(data)
                if self._head_bytes > _MAX_HEAD_BYTES:
                    raise ConnectionError("the response's headers do not end")
            elif self._on_head:
                on_head, self._on_head = self._on_head, None
                self._on_data = on_head(self._status, self._headers)
            if self._chunks and self._on_data:
                body = b"".join(self._chunks)
                self._chunks.clear()
                self._on_data(body)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.end(ConnectionError("the response is not HTTP"))
        except Exception as error:
            self.end(error)
        else:
            if self._complete:
                self.end(None)

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.decode("latin-1").lower()] = value.decode("latin-1").strip()

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:  # else the real response is yet to come
            self._status = status

    def on_message_complete(self) -> None:
        self._complete, self._keep_alive = bool(self._status), self._parser.should_keep_alive()

    def _watch(self, silence: float, deadline: float) -> None:
        """One timer that looks back, since setting one for each read would cost more than the read."""
        if self._timer:
            self._timer.cancel()
        due = min(self._heard_at + silence, deadline)
        if due > self._loop.time():
            self._timer = self._loop.call_at(due, self._watch, silence, deadline)
        else:
            self.end(Overdue() if due == deadline else TimeoutError())


def header_lines(headers: Mapping[str, str]) -> bytes:
    for name, value in headers.items():
        if not f"{name}{value}".isprintable():
            raise ValueError(f"the header {name!r} holds a line break or a control character")
    return "".join(f"{name}: {value}\r\n" for name, value in headers.items()).encode()


def _proxy_for(url: URL) -> URL | None:
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(url.host_port_subcomponent or ""):
        return None
    parsed = URL(proxy if "://" in proxy else f"http://{proxy}")
    if parsed.scheme not in ("http", "https"):
        raise ValueError(f"a {parsed.scheme} proxy is not supported; name an HTTP proxy, or set NO_PROXY")
    return parsed


def _login(proxy: URL) -> bytes:
    secret = base64.b64encode(f"{proxy.user}:{proxy.password or ''}".encode())
    return b"Proxy-Authorization: Basic %b\r\n" % secret if proxy.user else b""
