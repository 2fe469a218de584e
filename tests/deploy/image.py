"""Replays a Dockerfile without an engine. This machine's system and Python stand in for the base image."""

import json
import os
import re
import shlex
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

from tests.deploy.programs import BIN, run
from tests.support.servers import require


def system():
    """bubblewrap's arguments for a root that has this machine's programs, and none of its settings."""
    arguments = [require("bwrap"), "--unshare-user", "--unshare-pid", "--die-with-parent"]
    for path in ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/alternatives"):
        arguments += ["--symlink", os.readlink(path), path] if os.path.islink(path) else ["--ro-bind-try", path, path]
    arguments += ["--ro-bind", sys.base_prefix, sys.base_prefix]
    arguments += ["--ro-bind", BIN.parent, "/programs"]  # not at its own path, which a pod's /tmp could hide
    return [*arguments, "--proc", "/proc", "--dev", "/dev"]


@dataclass
class Image:
    """Without `files`, it stands for somebody else's image, whose programs are installed here."""

    files: Path | None = None
    env: dict[str, str] = field(default_factory=lambda: {"PATH": f"{sys.base_prefix}/bin:/programs/bin:/usr/bin:/bin"})
    entrypoint: list[str] = field(default_factory=list)
    user: str = "0:0"
    workdir: str = "/"
    packages: list[str] = field(default_factory=list)
    """What apt would have installed."""

    def path(self, inside):
        return self.files / Path(self.workdir, inside).relative_to("/")

    def mounts(self, how="--ro-bind"):
        folders = self.files.iterdir() if self.files else ()
        return [argument for each in folders for argument in (how, each, f"/{each.name}")]


def build(dockerfile, context, folder, **stages):
    """`stages` are the images that FROM may name. They are built upon in place."""
    for instruction, rest in re.findall(r"^([A-Z]+) (.*)", dockerfile.replace("\\\n", ""), re.MULTILINE):
        match instruction, shlex.split(rest):
            case "FROM", [base, *alias]:
                image = stages[alias[-1] if alias else ""] = stages.get(base) or Image(folder / str(len(stages)))
                image.path("/opt").mkdir(parents=True, exist_ok=True)
            case "ARG" | "ENV", pairs:
                image.env |= dict(Template(pair).substitute(image.env).split("=", 1) for pair in pairs)
            case "WORKDIR", [path]:
                image.workdir = path
                image.path(".").mkdir(exist_ok=True)
            case "COPY", [".", target]:
                _copy_context(context, image.path(target))
            case "COPY", [stage, _, source, target] if stage.startswith("--from="):
                stages[stage.removeprefix("--from=")].path(source).replace(image.path(target))
            case "RUN", ["apt-get", *_]:
                image.packages += re.search(r"install(?: --\S+)* ([^&]*)", rest)[1].split()
            case "RUN", _:
                _run(image, rest)
            case "USER", [user]:
                image.user = user
            case "ENTRYPOINT", _:
                image.entrypoint = json.loads(rest)
            case _:
                assert instruction in ("EXPOSE", "CMD"), f"cannot replay {instruction} {rest}"
    return image


def _copy_context(context, target):
    """Of a .dockerignore, this knows only the form that ours has: nothing but what is named."""
    ignore = context / ".dockerignore"
    names = re.findall(r"^!(.*)", ignore.read_text(), re.MULTILINE) if ignore.exists() else os.listdir(context)
    for name in names:
        (shutil.copytree if (context / name).is_dir() else shutil.copy)(context / name, target / name)


def _run(image, command):
    """pip keeps this machine's settings and cache."""
    settings = ["--ro-bind", "/etc", "/etc", "--bind-try", Path.home(), Path.home(), "--tmpfs", "/tmp"]
    sandbox = [*system(), *settings, *image.mounts("--bind"), "--chdir", image.workdir]
    run(*sandbox, "sh", "-c", command, env=os.environ | image.env)
