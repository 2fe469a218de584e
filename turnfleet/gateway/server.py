"""uvicorn, with the limits on a connection that it lacks."""

import socket
import time
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from turnfleet_broker.errors import ConfigError

STALL_SECONDS = 60
"""How long a peer may leave us waiting: for a request, for more of its body, or to take more of an answer."""
_MAX_HEAD_BYTES = 64 << 10
_IDLE_SECONDS = 75
"""Above the usual minute of a load balancer, which must be the one to close an idle connection."""
_BACKLOG = 4096


class _Connection(HttpToolsProtocol):
    _head_bytes = 0
    _unsent = 0
    _stalled_since = 0.0

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > _MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response("The request's headers are too large.")

    def on_headers_complete(self) -> None:
        self._head_bytes, self._stalled_since = 0, 0.0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        if not self.cycle.response_complete:  # else it has been refused, and sending more must not keep it here
            self._stalled_since = 0.0
        super().on_body(body)

    def drop_if_stalled(self, now: float) -> None:
        unsent, before = self.transport.get_write_buffer_size(), self._unsent
        self._unsent = unsent
        if unsent:
            stalled = unsent == before
        else:  # between requests, uvicorn keeps the time
            expects_more = not self.cycle or self.cycle.response_complete or self.cycle.more_body
            stalled = expects_more and not self.timeout_keep_alive_task
        self._stalled_since = (self._stalled_since or now) if stalled else 0.0
        if stalled and now - self._stalled_since > STALL_SECONDS:
            self.transport.abort()


class Server(uvicorn.Server):
    def __init__(self, app: Any, drain_seconds: float) -> None:
        config = uvicorn.Config(
            app,
            http=_Connection,
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            access_log=False,  # a URL may hold a read token
            proxy_headers=False,
            server_header=False,
            backlog=_BACKLOG,
            timeout_keep_alive=_IDLE_SECONDS,
            timeout_graceful_shutdown=drain_seconds,  # type: ignore[arg-type]
        )
        super().__init__(config)

    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """They are the process's, which may run other roles too."""
        return nullcontext()

    def drop_stalled(self) -> None:
        now = time.monotonic()
        for connection in self._connections():
            connection.drop_if_stalled(now)

    def abort(self) -> None:
        for listener in getattr(self, "servers", ()):
            listener.close()
        for connection in self._connections():
            connection.transport.abort()

    def _connections(self) -> list[_Connection]:
        return [each for each in self.server_state.connections if isinstance(each, _Connection)]


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG, dualstack_ipv6=host == "::")
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0]
        raise ConfigError(f"cannot listen on {host}:{port}: {reason}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener
