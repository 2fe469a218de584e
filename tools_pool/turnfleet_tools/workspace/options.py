"""What a command may see and use."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from turnfleet_broker.errors import ConfigError


@dataclass(frozen=True, slots=True, kw_only=True)
class Sandbox:
    network: bool = False
    """Give commands that are not read-only the worker's network, and so everything that the worker can reach."""
    mounts: Sequence[str | os.PathLike[str]] = ()
    """Folders or files, such as toolchains, to show read-only under their own paths."""
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Added to the few standard variables. Nothing is inherited from the worker."""
    memory_mb: int = 4096
    """Private writable memory of each process."""
    processes: int = 512
    """Processes and threads of each command. The kernel exempts a worker that runs as root."""
    file_mb: int = 4096
    """The size of each file that a command writes."""
    tmp_mb: int = 512
    """The size of a command's `/tmp`, and of its `/dev/shm`. Both are in memory."""
    pod_is_sandbox: bool = False
    """Run commands without bubblewrap. They can then reach all that the worker can, other workspaces included."""

    def __post_init__(self) -> None:
        for name in ("network", "pod_is_sandbox"):
            if not isinstance(value := getattr(self, name), bool):
                raise ConfigError(f"Sandbox: {name} must be True or False, not {value!r}")
        for name in ("memory_mb", "processes", "file_mb", "tmp_mb"):
            if type(value := getattr(self, name)) is not int or value < 1:
                raise ConfigError(f"Sandbox: {name} must be a positive whole number, not {value!r}")
        if isinstance(self.mounts, str | os.PathLike) or not all(map(os.path.isabs, self.mounts)):
            raise ConfigError(f"Sandbox: mounts must be a list of absolute paths, not {self.mounts!r}")
        if not all(isinstance(each, str) for pair in self.env.items() for each in pair):
            raise ConfigError("Sandbox: the names and values in env must be text")
