"""One worker, which is started again whenever it ends, as an orchestrator would."""

import asyncio
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from tests.chaos.logs import consumer_in
from tests.chaos.waiting import until
from turnfleet_broker.embedded import ended_with_us

ROOT = Path(__file__).parents[2]
COMMANDS = {"coordinator": "worker", "tools": "tools"}
POISONED = -signal.SIGUSR2
MOST_STARTS = 1000


class Worker:
    def __init__(self, role, zone, folder, variables, evidence):
        self.role, self.zone, self.name = role, zone, f"{role}-{zone}"
        self.app = "app"  # what it runs from its next start on
        self._folder, self._evidence = folder, evidence
        inherited = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
        self._variables = inherited | variables | {"CHAOS_WORKER": self.name}
        self._process = self._log = self._expected_status = None

    async def __aenter__(self):
        self._keeper = asyncio.create_task(self._keep_running())
        return self

    async def __aexit__(self, *_):
        self._keeper.cancel()
        with suppress(asyncio.CancelledError):
            await self._keeper

    @property
    def consumer(self):
        """Its name in Redis, or None while it is not up."""
        return self._process and self._process.returncode is None and consumer_in(self._log)

    async def wait_until_up(self):
        return await until(lambda: self.consumer, f"{self.name} to start")

    def signal(self, number):
        with suppress(ProcessLookupError):
            self._process.send_signal(number)

    async def end(self, number):
        """Return once the process has ended. Its successor may not be up yet."""
        await self.wait_until_up()
        process, self._expected_status = self._process, 0 if number == signal.SIGTERM else -number
        self.signal(number)
        await until(lambda: process.returncode is not None, f"{self.name} to exit after {number.name}")

    async def _keep_running(self):
        for start in range(MOST_STARTS):
            status = await self._run_once(self._folder / f"{self.name}.{start}.log")
            if status == POISONED:
                self._evidence.note("poison", silenced=[self.name])
            elif not consumer_in(self._log):  # it may refuse to start while Redis is away
                await asyncio.sleep(0.2)
            elif status != self._expected_status:
                self._evidence.mishaps.append(f"{self._log.name}: exited with {status}")
            self._expected_status = None

    async def _run_once(self, log):
        command = ["-m", "turnfleet", COMMANDS[self.role], f"tests.chaos.app:{self.app}", "--metrics-port", "0"]
        with log.open("wb") as file:
            process = await asyncio.create_subprocess_exec(
                sys.executable, *command, stdout=file, stderr=file, cwd=ROOT, env=self._variables
            )
        self._process, self._log = process, log
        try:
            with ended_with_us(process.pid, "KILL"):
                return await process.wait()
        finally:
            self.signal(signal.SIGKILL)
            await process.wait()
