"""Workers as real processes, which a test or a benchmark may kill, pause and drain."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import aiohttp
from msgspec.structs import asdict

from turnfleet_broker.embedded import LOOPBACK, ended_with_us

ROOT = Path(__file__).resolve().parents[2]
START_SECONDS = 60


class Process:
    """`turnfleet ARGUMENTS`. It is killed when the block ends, or when we die."""

    def __init__(self, arguments, env):
        self._command, self._env = [sys.executable, "-m", "turnfleet", *arguments], env

    def __enter__(self):
        with ExitStack() as stack:
            self._log = stack.enter_context(tempfile.TemporaryFile("a+b"))
            self._popen = subprocess.Popen(
                self._command, env=self._env, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=self._log, stderr=self._log
            )
            stack.callback(self.kill)
            self.pid = self._popen.pid
            self._watcher = stack.enter_context(ExitStack())
            self._watcher.enter_context(ended_with_us(self.pid, "KILL"))
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    @property
    def output(self):
        descriptor = self._log.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    async def said(self, message):
        """Wait for the first log line with this message, and return its fields."""
        async with asyncio.timeout(START_SECONDS):
            while True:
                ended = self._popen.poll() is not None
                for line in self.output.splitlines():
                    with suppress(ValueError):
                        if (fields := json.loads(line))["message"] == message:
                            return fields
                assert not ended, f"it exited without saying {message!r}:\n{self.output[-3000:]}"
                await asyncio.sleep(0.01)

    async def started(self):
        self.name = (await self.said("started"))["worker"]
        self._port = (await self.said("serving metrics"))["port"]
        return self

    async def probe(self, path):
        async with aiohttp.request("GET", f"http://{LOOPBACK}:{self._port}{path}") as response:
            return response.status

    def kill(self):
        self._watcher.close()
        self._popen.kill()
        self._popen.wait()

    def pause(self):
        self._popen.send_signal(signal.SIGSTOP)

    def resume(self):
        self._popen.send_signal(signal.SIGCONT)

    async def terminate(self):
        """Returns once the drain has begun."""
        self._popen.terminate()
        await self.said("draining")

    async def exit_code(self, timeout=30):
        async with asyncio.timeout(timeout):
            while self._popen.poll() is None:
                await asyncio.sleep(0.01)
        self._watcher.close()
        return self._popen.returncode


class Processes(ExitStack):
    """Starts the workers of one app, given as `MODULE:app`, and kills those that are left at the end."""

    def __init__(self, target, settings, api_url):
        super().__init__()
        self._target, self._settings = target, asdict(settings)
        env = {name: value for name, value in os.environ.items() if not name.startswith(("ANTHROPIC_", "TURNFLEET_"))}
        model = {"ANTHROPIC_BASE_URL": api_url, "ANTHROPIC_API_KEY": "scripted"}
        self._env = env | model | {"no_proxy": LOOPBACK, "NO_PROXY": LOOPBACK}

    async def coordinator(self, **settings):
        return await self._start("worker", settings)

    async def tool_worker(self, **settings):
        return await self._start("tools", settings)

    async def _start(self, command, settings):
        values = self._settings | {"metrics_port": 0} | settings
        variables = {f"TURNFLEET_{name.upper()}": str(value) for name, value in values.items() if value is not None}
        return await self.enter_context(Process([command, self._target], self._env | variables)).started()
