"""Turns a command into a program that runs in bubblewrap, under limits."""

import logging
import os
import resource
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from turnfleet_broker.errors import ConfigError
from turnfleet_tools.context import ToolError
from turnfleet_tools.workspace.options import Sandbox
from turnfleet_tools.workspace.output import Output
from turnfleet_tools.workspace.paths import MOUNT_POINT
from turnfleet_tools.workspace.process import Program

log = logging.getLogger("turnfleet")

_ENV = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": "/tmp", "LANG": "C.UTF-8", "TERM": "dumb"}

# Not all of /usr and /etc: images keep their app in /usr/src, and secrets in /etc.
_SYSTEM = (
    *(f"{top}/{name}" for top in ("/usr", "") for name in ("bin", "sbin", "lib", "lib64")),
    *(f"/usr/{name}" for name in ("libexec", "include", "share", "local")),
    *(f"/etc/{name}" for name in ("alternatives", "ld.so.cache", "passwd", "group")),
)
_FOR_NETWORK = ("/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf", "/etc/ssl/certs", "/etc/pki/ca-trust")

# A container may refuse either of these, and the sandbox holds without them. The first set that works is used.
_PROC = ("--proc", "/proc", "--remount-ro", "/proc")
_NO_NESTING = ("--disable-userns",)
_EXTRAS = ((*_NO_NESTING, *_PROC), _PROC, _NO_NESTING, ())

_PROBE_SECONDS = 30
_MAX_ARGUMENT_BYTES = 128_000  # the kernel takes little more


@dataclass(frozen=True, slots=True)
class Launcher:
    options: Sandbox
    ripgrep: str
    bubblewrap: Sequence[str]
    """The arguments that all commands share. Empty if the pod is the sandbox."""

    @classmethod
    async def open(cls, options: Sandbox, root: Path) -> Self:
        """Proves that commands can run. Raises `ConfigError`."""
        ripgrep = _find("rg", "Install ripgrep.")
        if options.pod_is_sandbox:
            candidates = [cls(options, ripgrep, ())]
            advice = "Install bash."
        else:
            advice = (
                "Install bubblewrap and allow user namespaces, "
                "or declare Sandbox(pod_is_sandbox=True) if the worker itself is isolated."
            )
            shared = [_find("bwrap", advice), *_isolation(options, root, ripgrep)]
            candidates = [cls(options, ripgrep, [*shared, *extras]) for extras in _EXTRAS]
        for launcher in candidates:
            if (fault := await launcher._probe(root)) is None:
                if os.getuid() == 0:
                    log.warning("this worker is root, so its commands have no process limit; run it as another user")
                return launcher
        raise ConfigError(f"the workspace tools cannot run a command here ({fault}). {advice}")

    def program(self, argv: Sequence[str], workspace: Path, *, read_only: bool) -> Program:
        if any("\0" in each or len(each.encode(errors="replace")) > _MAX_ARGUMENT_BYTES for each in argv):
            raise ToolError(f"A command or pattern may have up to {_MAX_ARGUMENT_BYTES:,} bytes, and no NUL.")
        # The limits are set inside, where processes are counted for this sandbox alone.
        limited = ["/bin/bash", "-c", f'ulimit {self._limits()} && exec "$@"', "bash", *argv]
        # Given to bubblewrap itself, whose environment can be read from inside, in /proc/1.
        env = {**_ENV, **self.options.env}
        if not self.bubblewrap:
            return Program(limited, env, cwd=workspace)
        network = ["--share-net"] if self.options.network and not read_only else []
        mount = ["--ro-bind" if read_only else "--bind", str(workspace), MOUNT_POINT, "--chdir", MOUNT_POINT]
        return Program([*self.bubblewrap, *network, *mount, "--remount-ro", "/", *limited], env, contained=True)

    def _limits(self) -> str:
        memory = _attainable(resource.RLIMIT_DATA, self.options.memory_mb * 2**20) // 1024
        file = _attainable(resource.RLIMIT_FSIZE, self.options.file_mb * 2**20) // 1024
        processes = _attainable(resource.RLIMIT_NPROC, self.options.processes)
        # Outside a sandbox the count would be of all that this user runs.
        return f"-c 0 -d {memory} -f {file}" + (f" -u {processes}" if self.bubblewrap else "")

    async def _probe(self, folder: Path) -> str | None:
        output = Output()
        try:
            status = await self.program([self.ripgrep, "-V"], folder, read_only=True).run(_PROBE_SECONDS, output.add)
        except OSError as error:  # a timeout too
            return repr(error)
        return (output.text(1000).strip() or f"exit code {status}") if status else None


def _isolation(options: Sandbox, root: Path, ripgrep: str) -> list[str]:
    # No --new-session: `Program` has made one, and the sandbox's first process must stay in the group that it kills.
    arguments = ["--unshare-all", "--unshare-user", "--die-with-parent", "--cap-drop", "ALL", "--hostname", "localhost"]
    size = ["--size", str(options.tmp_mb * 2**20)]
    arguments += ["--dev", "/dev", *size, "--tmpfs", "/dev/shm", "--remount-ro", "/dev", *size, "--tmpfs", "/tmp"]
    system = [Path(path) for path in (*_SYSTEM, *(_FOR_NETWORK if options.network else ())) if os.path.exists(path)]
    links = [path for path in system if path.is_symlink() and path.parent == Path("/")]
    for link in links:
        arguments += ["--symlink", os.readlink(link), str(link)]
    mounts = [path for path in system if path not in links] + [Path(path) for path in options.mounts]
    if not any(map(Path(ripgrep).is_relative_to, mounts)):
        mounts.append(Path(ripgrep))
    for path in mounts:
        if not path.exists():
            raise ConfigError(f"Sandbox: the mount {path} does not exist")
        if root.is_relative_to(path.resolve()):
            raise ConfigError(f"the workspaces in {root} would see each other, since every sandbox is shown {path}")
        arguments += ["--ro-bind", str(path), str(path)]
    return arguments


def _find(program: str, advice: str) -> str:
    if path := shutil.which(program):
        return os.path.realpath(path)
    raise ConfigError(f"the workspace tools need {program}, which is not on PATH. {advice}")


def _attainable(limit: int, wanted: int) -> int:
    _, ceiling = resource.getrlimit(limit)
    return wanted if ceiling == resource.RLIM_INFINITY else min(wanted, ceiling)
