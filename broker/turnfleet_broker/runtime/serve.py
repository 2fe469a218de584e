"""Running roles as a process: signals, and `/metrics`, `/healthz` and `/readyz`."""

import asyncio
import contextlib
import gc
import logging
import signal
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from prometheus_client import make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from turnfleet_broker.errors import ConfigError

log = logging.getLogger("turnfleet")

DEFAULT_PORTS = range(9464, 9528)


class Service(Protocol):
    @property
    def live(self) -> bool: ...

    @property
    def ready(self) -> bool: ...

    async def run(self) -> None: ...

    def drain(self) -> None:
        """Have `run` return soon."""


async def serve(*roles: Service, metrics_host: str = "127.0.0.1", metrics_port: int | None = None) -> None:
    """Run until SIGTERM or SIGINT, then drain. A second SIGINT stops at once.

    Without a port, the first free one of `DEFAULT_PORTS` is used.
    """
    loop = asyncio.get_running_loop()

    def drain() -> None:
        loop.remove_signal_handler(signal.SIGINT)
        for role in roles:
            role.drain()

    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, drain)
    gc.freeze()  # what has been imported by now stays, and need not be scanned again and again
    gc.set_threshold(20_000)  # most of a step's objects are then gone before any collection looks at them
    with _probes(roles, metrics_host, metrics_port):
        await asyncio.gather(*(role.run() for role in roles))


@contextlib.contextmanager
def _probes(roles: Sequence[Service], host: str, port: int | None) -> Iterator[None]:
    """In a thread, so that they answer while a tool blocks the event loop."""
    metrics = make_wsgi_app()

    def answer(environ: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        match environ["PATH_INFO"]:
            case "/metrics":
                return metrics(environ, respond)  # type: ignore[no-any-return]
            case "/healthz":
                status = "200 OK" if all(role.live for role in roles) else "503 Not live"
            case "/readyz":
                status = "200 OK" if all(role.ready for role in roles) else "503 Not ready"
            case _:
                status = "404 Not found"
        respond(status, [("Content-Type", "text/plain")])
        return [f"{status}\n".encode()]

    with _listen(answer, host, DEFAULT_PORTS if port is None else [port]) as server:
        threading.Thread(target=server.serve_forever, args=[0.1], name="probes", daemon=True).start()
        log.info("serving metrics", extra={"host": host, "port": server.server_port})
        try:
            yield
        finally:
            server.shutdown()


class _Quiet(WSGIRequestHandler):
    timeout = 10

    def log_message(self, *_: object) -> None:
        pass


def _listen(app: WSGIApplication, host: str, ports: Sequence[int]) -> WSGIServer:
    for port in ports:
        try:
            return make_server(host, port, app, ThreadingWSGIServer, _Quiet)
        except OSError as error:
            reason = error.strerror
    raise ConfigError(f"cannot serve metrics on {host}:{port}: {reason}")
