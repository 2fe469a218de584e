"""A real Prometheus on loopback, which scrapes the given ports every second."""

import asyncio
import math
import re
import subprocess
from contextlib import AsyncExitStack

import aiohttp
import yaml

from tests.support.fleet import until
from tests.support.servers import require
from turnfleet_broker.embedded import LOOPBACK, ended_with_us

SCRAPE = "1s"


class Prometheus:
    """`labels` go on every target. The block begins once each has been scraped, which takes about five seconds."""

    def __init__(self, folder, ports, rule_files=(), **labels):
        self._folder, self._ports = folder / "prometheus", list(ports)
        targets = {"targets": [f"{LOOPBACK}:{port}" for port in self._ports], "labels": labels}
        self._config = {
            "global": {"scrape_interval": SCRAPE, "evaluation_interval": SCRAPE},
            "rule_files": [*map(str, rule_files)],
            "scrape_configs": [{"job_name": "fleet", "static_configs": [targets]}],
        }

    async def __aenter__(self):
        async with AsyncExitStack() as stack:
            url = await self._start(stack)
            self._session = await stack.enter_async_context(aiohttp.ClientSession(url))
            await self.until("sum(up)", lambda up: up == len(self._ports))
            self._cleanup = stack.pop_all()
        return self

    async def __aexit__(self, *_):
        await self._cleanup.aclose()

    async def get(self, path, **parameters):
        async with self._session.get(f"/api/v1/{path}", params=parameters) as response:
            assert response.ok, f"{parameters}: {await response.text()}"
            return (await response.json())["data"]

    async def query(self, expression, **when):
        """Its series, as (labels, value). One whose value is not a number is left out."""
        found = (await self.get("query", query=expression, **when))["result"]
        return [(each["metric"], value) for each in found if math.isfinite(value := float(each["value"][1]))]

    async def value(self, expression):
        """Of its only series, or None if it has none."""
        found = await self.query(expression)
        assert len(found) <= 1, f"{expression} has several series: {found}"
        return found[0][1] if found else None

    async def until(self, expression, holds, timeout=30):
        value = None
        try:
            async with asyncio.timeout(timeout):
                while (value := await self.value(expression)) is None or not holds(value):
                    await asyncio.sleep(0.1)
        except TimeoutError:
            raise AssertionError(f"after {timeout} s, {expression} is still {value}") from None
        return value

    async def _start(self, stack):
        self._folder.mkdir(parents=True)
        (self._folder / "prometheus.yml").write_text(yaml.safe_dump(self._config))
        log = self._folder / "log"
        command = [
            require("prometheus"),
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={LOOPBACK}:0",
        ]
        with log.open("wb") as output:
            process = stack.enter_context(subprocess.Popen(command, cwd=self._folder, stdout=output, stderr=output))
        stack.callback(process.kill)
        stack.enter_context(ended_with_us(process.pid, "KILL"))

        def listening():
            text = log.read_text()
            assert process.poll() is None, text
            return "Server is ready" in text and re.search(r'"Listening on".* address=(\S+)', text)

        await until(listening, timeout=60)
        return f"http://{listening()[1]}"
