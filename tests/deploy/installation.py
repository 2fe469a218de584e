"""A user's own kustomization, and the fleet that it gives."""

import os
import re
import shutil

import aiohttp
import yaml

from tests.deploy import manual
from tests.deploy.cluster import Node
from tests.deploy.programs import BIN
from tests.support.processes import ROOT

LEASE_SECONDS = 2


def kustomization(clone, overlay, components=(), namespace="turnfleet", **settings):
    """Makes k8s/mine from the example, as the manual says."""
    mine = shutil.copytree(clone / "k8s/example", clone / "k8s/mine", dirs_exist_ok=True)
    content = yaml.safe_load((mine / "kustomization.yaml").read_text()) | {
        "namespace": namespace,
        "resources": [f"../overlays/{overlay}"],
        "components": [f"../components/{name}" for name in components],
    }
    content["configMapGenerator"][0]["literals"] += [f"{name}={value}" for name, value in settings.items()]
    (mine / "kustomization.yaml").write_text(yaml.safe_dump(content))
    return mine


class Starter:
    """The starter overlay with workspaces, set up by the manual's commands."""

    def __init__(self, clone, control_plane, network, image, api):
        self._clone, self._network = clone, network
        self.node = Node(control_plane, "turnfleet", network, image)
        path = f"{BIN}:{ROOT / '.venv/bin'}:{os.environ['PATH']}"
        self._env = control_plane.env | {"PATH": path, "ANTHROPIC_API_KEY": api.api_key}
        kustomization(
            clone, "starter", ["workspace"], ANTHROPIC_BASE_URL=api.url, TURNFLEET_LEASE_SECONDS=LEASE_SECONDS
        )

    async def deploy(self):
        [commands] = manual.blocks("Kubernetes")
        self.key = re.search(r"key: (\w+)", await self.type_in(commands))[1]
        url = self.node.pods["coordinator"].container.spec.env["TURNFLEET_REDIS_URL"]
        self.redis_url = self._env["TURNFLEET_REDIS_URL"] = url.replace("@redis", f"@{self._network.address('redis')}")

    async def type_in(self, commands):
        printed = await manual.type_in(commands, self._clone, self._env)
        await self.node.sync()
        return printed


async def ask_gateway(address, key, agent, text, **fields):
    """The result of one turn."""
    url, body = f"http://{address}:8000/v1/conversations/c/turns?wait=60", {"agent": agent, "input": text, **fields}
    async with aiohttp.request("POST", url, json=body, headers={"Authorization": f"Bearer {key}"}) as response:
        assert response.status == 200, await response.text()
        return (await response.json())["result"]
