"""The services of a compose file, as `Container`s."""

import json
from pathlib import Path

from tests.deploy.containers import Spec
from tests.deploy.programs import BIN, run


def services(folder, env):
    return json.loads(run(BIN / "docker-compose", "config", "--format=json", cwd=folder, env=env))["services"]


def spec(name, service, image, network, ports):
    mounts = {path: (network.volume(f"{name}{path}"), False) for path in service["tmpfs"]}
    for volume in service.get("volumes", ()):
        source = Path(volume["source"]) if volume["type"] == "bind" else network.volume(volume["source"])
        mounts[volume["target"]] = source, volume.get("read_only", False)
    return Spec(
        name,
        image,
        (service.get("entrypoint") or image.entrypoint) + service["command"],
        {variable: value for variable, value in service.get("environment", {}).items() if value is not None},
        service.get("user", image.user),
        service["read_only"],
        ports,
        mounts,
    )


def health_check(service):
    how, *words = (word.replace("$$", "$") for word in service["healthcheck"]["test"])
    return {"exec": {"command": ["sh", "-c", *words] if how == "CMD-SHELL" else words}}
