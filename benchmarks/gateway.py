"""One gateway process: turns accepted a second, against Litestar's empty handler; and 10,000 streams at once.

python -m benchmarks.gateway [turns] [streams]      (needs wrk)
"""

import asyncio
import contextlib
import multiprocessing
import re
import resource
import socket
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil
import uvicorn
import uvloop
from litestar import Litestar, post

from benchmarks import rig
from tests.gateway.process import gateway_process
from tests.support.servers import Server
from turnfleet import Agent, App, Client, Settings

TARGET, KEY = "benchmarks.gateway:app", "a-key-for-the-benchmark"
ROUNDS, ROUND_SECONDS, CALLERS = 3, 3, 64
LEAST_SHARE = 1 / 3
STREAMS, FEW_STREAMS = 10_000, 100

app = App([Agent(rig.AGENT, model=rig.MODEL)])

# Both servers get the same requests: each for a new conversation, with a key and an idempotency key.
WRK_SCRIPT = f"""
local sent, round = 0, ''
function init(arguments) round = arguments[1] end
function request()
  sent = sent + 1
  local headers = {{Authorization = 'Bearer {KEY}', ['Content-Type'] = 'application/json', ['Idempotency-Key'] = sent}}
  local body = '{{"agent": "{rig.AGENT}", "input": "Where is my order A17?", "context": {{"customer": "u9"}}}}'
  return wrk.format('POST', '/v1/conversations/' .. round .. '-' .. sent .. '/turns', headers, body)
end
"""


def serve_empty(listener: socket.socket) -> None:
    @post("/v1/conversations/{conversation:str}/turns", status_code=202)
    async def empty() -> None:
        pass

    config = uvicorn.Config(
        Litestar([empty]), loop="uvloop", http="httptools", log_level="error", access_log=False, proxy_headers=False
    )
    uvicorn.Server(config).run([listener])


async def load(url: str, pid: int, script: Path, name: str) -> tuple[float, float]:
    """Requests a second, and the server's CPU seconds for each."""
    before = rig.cpu_seconds(pid)
    flags = "-t1", f"-c{CALLERS}", f"-d{ROUND_SECONDS}s", "--timeout=10s", f"-s{script}"
    wrk = await asyncio.create_subprocess_exec("wrk", *flags, url, "--", name, stdout=asyncio.subprocess.PIPE)
    report = (await wrk.communicate())[0].decode()
    assert "Non-2xx" not in report and "Socket errors" not in report, report
    count, rate = re.search(r"(\d+) requests in.*Requests/sec: +([\d.]+)", report, re.DOTALL).groups()
    return float(rate), (rig.cpu_seconds(pid) - before) / int(count)


async def turns(folder: Path, redis: Server) -> bool:
    (script := folder / "turns.lua").write_text(WRK_SCRIPT)
    settings = Settings(redis_url=redis.url)
    async with contextlib.AsyncExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        empty = multiprocessing.get_context("spawn").Process(target=serve_empty, args=[listener], daemon=True)
        empty.start()
        stack.callback(empty.kill)
        gateway = await stack.enter_async_context(gateway_process(TARGET, settings, api_keys=f"{KEY}=acme"))
        servers = {
            "empty handler": (f"http://127.0.0.1:{listener.getsockname()[1]}", empty.pid),
            "gateway": (gateway.url, gateway.pid),
        }
        rounds = {name: [] for name in servers}
        for number in range(ROUNDS + 1):  # the first warms up
            for name, (url, pid) in servers.items():
                rounds[name].append(await load(url, pid, script, f"round{number}"))
    rates = {}
    for name, figures in rounds.items():
        rates[name], cpu = map(statistics.median, zip(*figures[1:], strict=True))
        print(f"{name}: {rates[name]:,.0f} a second, {cpu * 1e6:.0f} µs of its own CPU each")
    share = rates["gateway"] / rates["empty handler"]
    return verdict(share >= LEAST_SHARE, f"{share:.2f} of the empty handler's rate; wanted at least {LEAST_SHARE:.2f}")


async def open_stream(port: int, number: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(f"GET /v1/conversations/{number}/events HTTP/1.1\nHost: localhost\n\n".replace("\n", "\r\n").encode())
    assert b" 200 " in await reader.readline()
    return reader, writer


async def streams(folder: Path, redis: Server) -> bool:
    """Each follows a conversation of its own, and must be told that a second turn has been queued in it."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    settings, held, connections = Settings(redis_url=redis.url), [], []
    async with gateway_process(TARGET, settings) as gateway, Client(redis.url) as client:
        process = psutil.Process(gateway.pid)
        memory = process.memory_info().rss
        for count in FEW_STREAMS, STREAMS:
            for first in range(len(held), count, FEW_STREAMS):
                numbers = range(first, first + FEW_STREAMS)
                await asyncio.gather(*(client.send(rig.AGENT, "one", conversation=str(n)) for n in numbers))
                held += await asyncio.gather(*(open_stream(gateway.port, n) for n in numbers))
            began = time.monotonic()
            sent = await asyncio.gather(*(client.send(rig.AGENT, "two", conversation=str(n)) for n in range(count)))
            async with asyncio.timeout(60):
                for (reader, _), turn in zip(held, sent, strict=True):
                    await reader.readuntil(turn.id.encode())
            seconds = time.monotonic() - began
            connections.append(sum(each.raddr[1:] == (redis.port,) for each in process.net_connections()))
            print(
                f"{count:,} streams: {connections[-1]} Redis connections; a send and its event each in {seconds:.2f} s"
            )
        before = rig.cpu_seconds(gateway.pid)
        await asyncio.sleep(15)  # a keep-alive for each
        idle, grown = (rig.cpu_seconds(gateway.pid) - before) / 15, process.memory_info().rss - memory
        print(f"{grown / STREAMS / 1024:.0f} KB a stream; {idle:.0%} of a core while they are idle")
        for _, writer in held:
            writer.close()
    return verdict(connections[0] == connections[1], f"{STREAMS:,} streams on as many connections as {FEW_STREAMS}")


def verdict(passed: bool, text: str) -> bool:
    print(f"{'PASS' if passed else 'FAIL'}: {text}")
    return passed


async def main(names: list[str]) -> bool:
    passed = True
    for name in names or PARTS:
        with tempfile.TemporaryDirectory() as folder, Server(Path(folder), "--appendonly", "yes") as redis:
            await rig.register_agent(redis.url)
            passed &= await PARTS[name](Path(folder), redis)
    return passed


PARTS = {"turns": turns, "streams": streams}

if __name__ == "__main__":
    sys.exit(not uvloop.run(main(sys.argv[1:])))
