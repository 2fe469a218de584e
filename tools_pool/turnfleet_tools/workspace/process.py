"""Runs a program so that nothing of it outlives the call."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

Sink = Callable[[bytes], object]

_CHUNK_BYTES = 2**16
_MAX_CHUNKS_IN_A_PIPE = 16


class Enough(Exception):
    """Raised by a sink that wants no more. The program is killed."""


@dataclass(frozen=True, slots=True)
class Program:
    argv: Sequence[str]
    env: Mapping[str, str]
    cwd: Path | None = None
    contained: bool = False
    """Whether the end of its process group is sure to end all its descendants."""

    async def run(
        self, timeout: float, output: Sink, errors: Sink | None = None, stdin: IO[bytes] | None = None
    ) -> int:
        """The exit status, as a shell would give it. Raises `TimeoutError`. By default errors go to `output`."""
        # Not the loop's own subprocesses: uvloop forks the whole worker, and gives the child sockets, on which
        # `> /dev/stderr` fails; asyncio waits for as long as a background job keeps the pipe open.
        process = subprocess.Popen(
            [each.encode(errors="surrogateescape") for each in self.argv],  # UTF-8, whatever our own locale is
            env=self.env,
            cwd=self.cwd,
            stdin=stdin or subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if errors else subprocess.STDOUT,
            start_new_session=True,  # and so without a terminal to type into
        )
        with ExitStack() as stack:
            for pipe, sink in ((process.stdout, output), (process.stderr, errors)):
                if pipe and sink:
                    stack.enter_context(_pouring(pipe, sink, lambda: _kill_group(process.pid)))
            stack.callback(_kill_group if self.contained else _kill_session, process.pid)
            waiter = ThreadPoolExecutor(1, "turnfleet-wait")
            stack.callback(waiter.shutdown, wait=False)
            async with asyncio.timeout(timeout):
                status = await asyncio.wrap_future(waiter.submit(process.wait))
        return status if status >= 0 else 128 - status


@contextmanager
def _pouring(pipe: IO[bytes], sink: Sink, on_enough: Callable[[], None]) -> Iterator[None]:
    loop, descriptor = asyncio.get_running_loop(), pipe.fileno()

    def pour() -> bool:
        try:
            if chunk := os.read(descriptor, _CHUNK_BYTES):
                sink(chunk)
                return True
        except BlockingIOError:
            return False
        except Enough:
            on_enough()
        loop.remove_reader(descriptor)
        return False

    with pipe:
        os.set_blocking(descriptor, False)
        loop.add_reader(descriptor, pour)
        try:
            yield
        finally:
            for _ in range(_MAX_CHUNKS_IN_A_PIPE):  # its last words
                if not pour():
                    break
            loop.remove_reader(descriptor)


def _kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def _kill_session(leader: int) -> None:
    """Also reaches programs that make a group of their own, as `timeout` does."""
    _kill_group(leader)
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(ProcessLookupError, PermissionError):
            if os.getsid(pid := int(entry.name)) == leader:
                _kill_group(os.getpgid(pid))
