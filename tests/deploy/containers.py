"""Containers without an engine: bubblewrap gives each its user and its files, and loopback an address of its own."""

import asyncio
import itertools
import json
import os
import random
import signal
import socket
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp

from tests.deploy.image import Image, system
from tests.support.fleet import until

START_SECONDS = 90


@dataclass
class Spec:
    name: str
    image: Image
    command: list[str]
    env: dict[str, str]
    user: str
    read_only: bool
    ports: list[int]
    mounts: dict[str, tuple[Path, bool]] = field(default_factory=dict)
    """By their path inside: the folder or file here, and whether it is read-only."""


class Network(ExitStack):
    """Names resolve through a hosts file alone. Containers that are left at the end are killed."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self._addresses = folder, {}
        subnet = f"127.{random.randint(1, 254)}.{random.randint(0, 255)}"
        self._unused = (f"{subnet}.{host}" for host in itertools.count(1))
        self.etc = self.volume("etc")
        (self.etc / "nsswitch.conf").write_text("hosts: files\n")

    def volume(self, name):
        (path := self.folder / name).mkdir(parents=True, exist_ok=True)
        return path

    def address(self, name, alias_of=None):
        if name not in self._addresses:
            self._addresses[name] = self.address(alias_of) if alias_of else next(self._unused)
            (self.etc / "hosts").write_text("".join(f"{at} {name}\n" for name, at in self._addresses.items()))
        return self._addresses[name]

    def claim(self, name, *ports):
        """Its address. Fails if another program listens on all addresses, and so would answer in its place."""
        for port in ports:
            socket.create_server((self.address(name), port)).close()
        return self.address(name)

    def start(self, spec):
        container = Container(spec, self)
        self.callback(container.kill)
        return container


class Container:
    """Where it is told to listen on 0.0.0.0, it gets its own address instead. Nothing else is changed."""

    def __init__(self, spec, network):
        self.spec, self.address = spec, network.claim(spec.name, *spec.ports)
        user, group = spec.user.split(":")
        self._sandbox = [*system(), "--as-pid-1", "--uid", user, "--gid", group, "--cap-drop", "ALL"]
        self._sandbox += ["--unshare-uts", "--hostname", spec.name, *spec.image.mounts(), "--chdir", spec.image.workdir]
        own = {f"/etc/{name}": (network.etc / name, True) for name in ("hosts", "nsswitch.conf")}
        for target, (source, read_only) in (own | spec.mounts).items():
            self._sandbox += ["--ro-bind" if read_only else "--bind", source, target]
        self._sandbox += ["--remount-ro", "/"] * spec.read_only
        env = spec.image.env | {"HOSTNAME": spec.name} | spec.env
        self._env = {name: self._placed(value) for name, value in env.items()}

        self._log = network.volume("logs") / spec.name
        reading, writing = os.pipe()
        with self._log.open("wb") as log, open(reading) as info:
            self._process = subprocess.Popen(
                [*self._sandbox, "--info-fd", str(writing), *map(self._placed, spec.command)],
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[writing],
            )
            os.close(writing)
            self.pid = json.load(info)["child-pid"]

    @property
    def output(self):
        return self._log.read_text()

    @property
    def running(self):
        return self._process.poll() is None

    async def passes(self, probe):
        """A probe as Kubernetes writes it, with its port as a number."""
        assert self.running, f"{self.spec.name} has exited:\n{self.output[-3000:]}"
        try:
            match probe:
                case {"httpGet": {"port": port, "path": path}}:
                    async with aiohttp.request("GET", f"http://{self.address}:{port}{path}") as response:
                        return response.status < 400
                case {"tcpSocket": {"port": port}}:
                    socket.create_connection((self.address, port)).close()
                    return True
        except (aiohttp.ClientError, ConnectionError):
            return False
        command = [*self._sandbox, *probe["exec"]["command"]]
        return (await asyncio.to_thread(subprocess.run, command, env=self._env, capture_output=True)).returncode == 0

    async def until(self, probe, passes=True):
        try:
            async with asyncio.timeout(START_SECONDS):
                while await self.passes(probe) != passes:
                    await asyncio.sleep(0.1)
        except TimeoutError:
            raise AssertionError(f"{self.spec.name}: {probe} is never {passes}:\n{self.output[-3000:]}") from None

    async def stop(self, grace):
        """Its exit status after SIGTERM."""
        os.kill(self.pid, signal.SIGTERM)
        await until(lambda: not self.running, grace)
        return self._process.returncode

    def kill(self):
        if self.running:
            os.kill(self.pid, signal.SIGKILL)
        self._process.wait()

    def _placed(self, text):
        return text.replace("0.0.0.0", self.address)
