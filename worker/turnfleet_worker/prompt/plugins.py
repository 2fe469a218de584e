"""Plugins: bundles of tools, commands, skills, hooks and agents, from an entry point or a folder."""

import hashlib
import importlib.util
import os
import re
import sys
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

from turnfleet_broker.errors import ConfigError
from turnfleet_tools.definition import Tool
from turnfleet_worker.prompt.commands import Command, find_command_files, load_commands
from turnfleet_worker.prompt.skills import Skill, find_skill_files, load_skills
from turnfleet_worker.prompt.sources import NAME, Location, blaming, check_name, existing_path, real_path

ENTRY_POINT_GROUP = "turnfleet.plugins"


@dataclass(frozen=True)
class Plugin:
    name: str
    tools: Sequence[Tool] = ()
    commands: Sequence[Command] = ()
    skills: Sequence[Skill] = ()
    hooks: Any = None
    agents: Sequence[Any] = ()

    def __post_init__(self) -> None:
        check_name("plugin", self.name)
        with blaming(f"plugin {self.name!r}"):
            for name in ("tools", "commands", "skills", "agents"):
                if isinstance(value := getattr(self, name), str) or not isinstance(value, Sequence):
                    raise ConfigError(f"{name} must be a list, not {type(value).__name__}")
            for tool in self.tools:
                if not isinstance(tool, Tool):
                    raise ConfigError(f"{getattr(tool, '__name__', tool)!r} is not a tool; decorate it with @tool")
            object.__setattr__(self, "tools", tuple(self.tools))
            object.__setattr__(self, "commands", load_commands(*self.commands))
            object.__setattr__(self, "skills", load_skills(*self.skills))
            object.__setattr__(self, "agents", tuple(self.agents))


def load_plugin(source: Location | Plugin) -> Plugin:
    """A bare name is an entry point. A path is a folder with any of `skills/`, `commands/` and `plugin.py`."""
    if isinstance(source, Plugin):
        return source
    if isinstance(source, str) and re.fullmatch(NAME, source):
        with blaming(f"plugin {source!r}"):
            return _from_entry_point(source)
    return _from_folder(existing_path(source, "a Plugin, the name of an installed one, or a path"))


def _from_entry_point(name: str) -> Plugin:
    from importlib.metadata import entry_points  # Slow to import.

    installed = entry_points(group=ENTRY_POINT_GROUP)
    targets = sorted({each.value for each in installed.select(name=name)})
    if not targets:
        known = ", ".join(sorted(installed.names)) or "none"
        hint = f"for the folder, write './{name}'" if os.path.isdir(name) else f"installed: {known}"
        raise ConfigError(f"no package has such an entry point in {ENTRY_POINT_GROUP}; {hint}")
    if len(targets) > 1:
        raise ConfigError(f"several packages offer it: {', '.join(targets)}")
    try:
        plugin = installed[name].load()
    except Exception as error:
        raise ConfigError(f"loading {targets[0]} raised {type(error).__name__}: {error}") from error
    if not isinstance(plugin, Plugin):
        raise ConfigError(f"{targets[0]} must be a Plugin, not {type(plugin).__name__}")
    return plugin


def _from_folder(folder: Path) -> Plugin:
    code, skills, commands = folder / "plugin.py", folder / "skills", folder / "commands"
    with blaming(folder):
        if not (code.is_file() or skills.is_dir() or commands.is_dir()):
            raise ConfigError("expected a folder with skills/, commands/ or plugin.py")
        plugin = None if code.is_file() else Plugin(real_path(folder).name)
    plugin = plugin or _from_code(code)
    return replace(
        plugin,
        skills=load_skills(*plugin.skills, *(find_skill_files(skills) if skills.is_dir() else ())),
        commands=load_commands(*plugin.commands, *(find_command_files(commands) if commands.is_dir() else ())),
    )


def _from_code(file: Path) -> Plugin:
    location = real_path(file.parent) / file.name
    with blaming(file):
        try:
            module = _import(location)
        except Exception as error:
            lines = [
                each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename == str(location)
            ]
            where = f"line {lines[-1]}" if lines else "importing it"
            raise ConfigError(f"{where} raised {type(error).__name__}: {error}") from error
        if not isinstance(plugin := getattr(module, "plugin", None), Plugin):
            raise ConfigError("it must define plugin = Plugin(...)")
    return plugin


def _import(file: Path) -> ModuleType:
    """Once per process, and as a package of its own, so that `from . import helpers` finds the file beside it."""
    name = f"_turnfleet_plugin_{hashlib.sha256(os.fsencode(file)).hexdigest()[:12]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, file, submodule_search_locations=[str(file.parent)])
        assert spec and spec.loader  # A .py file always has them.
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
