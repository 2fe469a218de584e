"""A Redis of our own, for the demo, for development and for tests. Production roles never come here."""

import secrets
import shutil
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from turnfleet_broker.errors import ConfigError

LOOPBACK = "127.0.0.1"
PROGRAMS = ("redis-server", "valkey-server")
START_SECONDS = 60  # includes replaying the append-only file
STOP_SECONDS = 10
SEND_SECONDS = 30


class Embedded(NamedTuple):
    url: str
    description: str
    """Which kind of server this is and where its data lives. Unlike the URL, it holds no password."""


@contextmanager
def embedded(folder: Path) -> Iterator[Embedded]:
    """Run the best server at hand: a real one from PATH with its data in `folder`, else one in memory."""
    if program := next(filter(shutil.which, PROGRAMS), None):
        with redis_server(folder, program) as url:
            yield Embedded(url, f"{program}, with its data in {folder}")
    else:
        with in_memory() as url:
            yield Embedded(url, "fakeredis, in memory (install redis-server to keep conversations between runs)")


@contextmanager
def in_memory() -> Iterator[str]:
    """Serve fakeredis from a thread, on a port that other processes can reach, and yield its URL."""
    from fakeredis import TcpFakeServer
    from fakeredis._clients._tcp_server import TCPFakeRequestHandler

    class Handler(TCPFakeRequestHandler):
        disable_nagle_algorithm = True  # or pipelines and pub/sub stall for 40 ms

        def setup(self) -> None:
            super().setup()
            # fakeredis makes its socket non-blocking, and so drops a reply that overflows the send buffer.
            with self.connection.dup() as patient:
                patient.settimeout(SEND_SECONDS)
                self.writer.writer = patient.makefile("wb")

        def handle(self) -> None:
            with suppress(OSError), self.writer.writer:  # a client may leave in the middle of a reply
                super().handle()

    with TcpFakeServer((LOOPBACK, 0), bind_and_activate=False) as server:
        server.RequestHandlerClass = Handler
        server.daemon_threads = True
        server.request_queue_size = 512  # the default of 5 resets a burst of connections
        server.server_bind()
        server.server_activate()
        threading.Thread(target=server.serve_forever, args=(0.02,), name="fakeredis", daemon=True).start()
        try:
            yield f"redis://{LOOPBACK}:{server.server_address[1]}"
        finally:
            server.shutdown()


@contextmanager
def redis_server(folder: Path, program: str) -> Iterator[str]:
    """Run `program` with an append-only file in `folder`, and yield its URL, which holds a fresh password."""
    port, password = _free_port(), secrets.token_hex(16)
    log = folder / "redis.log"
    with ExitStack() as stack:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            output = stack.enter_context(_sole_writer(log))
            server = subprocess.Popen(
                [program, "-"],  # settings come on stdin, where `ps` does not show the password
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                cwd=folder,
                start_new_session=True,  # Ctrl-C must not reach it: the workers need it while they drain
            )
            stack.callback(_stop, server)
            stack.enter_context(ended_with_us(server.pid, "TERM"))
        except OSError as error:
            raise ConfigError(f"cannot start {program} in {folder}: {error}") from error

        assert server.stdin
        with suppress(BrokenPipeError), server.stdin:  # an early exit is reported below, with its cause
            server.stdin.write(_settings(port, password))

        deadline = time.monotonic() + START_SECONDS
        while not _answers(port, password):
            if server.poll() is not None:
                raise ConfigError(f"{program} exited with status {server.returncode}: {_last_words(log)}")
            if time.monotonic() > deadline:
                raise ConfigError(f"{program} did not answer within {START_SECONDS} s: {_last_words(log)}")
            time.sleep(0.01)
        yield f"redis://default:{password}@{LOOPBACK}:{port}"  # redis-cli needs the user named


@contextmanager
def ended_with_us(pid: int, signal: str) -> Iterator[None]:
    """Send `signal` to the child `pid` if this process dies inside the block, even by `kill -9`."""
    # The shell reads a pipe that only we hold open, and the kernel closes it however we end.
    watch = ["/bin/sh", "-c", f"read _; kill -s {signal} {pid}"]
    with subprocess.Popen(watch, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True) as watcher:
        try:
            yield
        finally:
            watcher.kill()


@contextmanager
def _sole_writer(log: Path) -> Iterator[IO[bytes]]:
    """Open the log under a lock, which the server inherits. Two servers would corrupt one append-only file."""
    import fcntl  # missing on Windows, where `in_memory` must still work

    with log.open("ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConfigError(f"another server is using {log.parent}; stop the command that started it") from None
        file.truncate(0)
        yield file


def _settings(port: int, password: str) -> bytes:
    lines = [f"bind {LOOPBACK}", f"port {port}", f"requirepass {password}", "appendonly yes", 'save ""']
    return "\n".join(lines).encode()


def _free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


def _answers(port: int, password: str) -> bool:
    """Whether the server is ours and has loaded its data."""
    with suppress(OSError), socket.create_connection((LOOPBACK, port), timeout=1) as link, link.makefile("rb") as reply:
        link.sendall(f"AUTH {password}\r\nPING\r\n".encode())
        return reply.readline() == b"+OK\r\n" and reply.readline() == b"+PONG\r\n"
    return False


def _last_words(log: Path) -> str:
    lines = log.read_text(errors="replace").strip().splitlines()
    return f"{lines[-1]} (more in {log})" if lines else "it printed nothing"


def _stop(server: subprocess.Popen[bytes]) -> None:
    server.terminate()
    try:
        server.wait(STOP_SECONDS)
    except subprocess.TimeoutExpired:
        server.kill()
        server.wait()
