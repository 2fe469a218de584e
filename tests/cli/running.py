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
    """On a terminal, everything that it writes is in `out`."""

    def __init__(self, arguments, cwd, env, input=b"", terminal=False):
        self._out, self._err, self._seen = bytearray(), bytearray(), 0
        self._keyboard, screen = pty.openpty() if terminal else (None, subprocess.PIPE)
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "turnfleet", *map(str, arguments)],
            cwd=cwd,
            env=env,
            stdin=screen,
            stdout=screen,
            stderr=screen,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits it ignored
        )
        if terminal:
            os.close(screen)
            sources = [(open(self._keyboard, "rb", buffering=0), self._out)]  # noqa: SIM115
        else:
            with self.process.stdin:
                self.process.stdin.write(input)
            sources = [(self.process.stdout, self._out), (self.process.stderr, self._err)]
        self._readers = [threading.Thread(target=_collect, args=source, daemon=True) for source in sources]
        for reader in self._readers:
            reader.start()

    def __repr__(self):
        return f"<{self.process.args[4:]}, status {self.status}\nstdout: {self.out}\nstderr: {self.err}>"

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


def _collect(file, collected):
    with file, suppress(OSError):  # how a terminal reports its end
        while chunk := os.read(file.fileno(), 65536):
            collected += chunk
