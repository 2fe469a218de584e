"""The command as a real process, whose output a test can wait for."""

import asyncio
import os
import pty
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil

from tests.cli.forked import Forked

PATIENCE_SECONDS = 60


async def until(fact, describe):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := fact()):
        assert time.monotonic() < deadline, f"gave up waiting for {describe()}"
        await asyncio.sleep(0.01)
    return found


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Running:
    """On a terminal, everything that it writes is in `out`. A `fresh` one starts an interpreter of its own."""

    def __init__(self, arguments, cwd, env, input=b"", terminal=False, fresh=False, patches=None):
        self._arguments = list(map(str, arguments))
        self._out, self._err, self._seen = bytearray(), bytearray(), 0
        if terminal:
            self._keyboard, screen = pty.openpty()
            stdio, sources = [screen] * 3, [(self._keyboard, self._out)]
        else:
            (stdin, feed), (out, stdout), (err, stderr) = os.pipe(), os.pipe(), os.pipe()
            os.write(feed, input)
            os.close(feed)
            stdio, sources = [stdin, stdout, stderr], [(out, self._out), (err, self._err)]
        command = self._arguments, cwd, env, stdio
        self.process = _start_python(*command) if fresh else Forked(*command, patches or {})
        for fd in set(stdio):
            os.close(fd)
        self._readers = [threading.Thread(target=_collect, args=source, daemon=True) for source in sources]
        for reader in self._readers:
            reader.start()

    def __repr__(self):
        return f"<{self._arguments}, status {self.status}\nstdout: {self.out}\nstderr: {self.err}>"

    @property
    def out(self):
        return self._out.decode(errors="replace")

    @property
    def err(self):
        return self._err.decode(errors="replace")

    @property
    def status(self):
        return self.process.poll()

    @property
    def error_line(self):
        """All that a failed command said, which must be one line."""
        assert self.status, self
        assert self.err.startswith("Error: ") and self.err.count("\n") == 1, self
        return self.err

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def type(self, text):
        os.write(self._keyboard, text.encode())

    def signal(self, number):
        self.process.send_signal(number)

    async def prints(self, text):
        """Wait for `text` on stdout, after whatever was last waited for."""
        await self._until(lambda: text in self.out[self._seen :], text)
        self._seen = self.out.index(text, self._seen) + len(text)

    async def remarks(self, text):
        await self._until(lambda: text in self.err, text)

    async def ended(self):
        await until(lambda: self._silent() and self.status is not None, lambda: f"the end of {self}")
        return self

    def kill(self):
        if self.status is None:
            for process in self.descendants():
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self.process.kill()
            self.process.wait()

    def _silent(self):
        return not any(reader.is_alive() for reader in self._readers)

    async def _until(self, fact, text):
        await until(lambda: fact() or self._silent(), lambda: f"{text!r} from {self}")
        assert fact(), f"{text!r} never came from {self}"


def _start_python(arguments, cwd, env, stdio):
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "turnfleet", *arguments],
        cwd=cwd,
        env=env,
        stdin=stdio[0],
        stdout=stdio[1],
        stderr=stdio[2],
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits it ignored
    )


def _collect(fd, collected):
    with open(fd, "rb", buffering=0) as file, suppress(OSError):  # how a terminal reports its end
        while chunk := file.read(65536):
            collected += chunk
