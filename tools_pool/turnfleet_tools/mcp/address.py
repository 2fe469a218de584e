"""Where a server is. An address holds `${VARIABLES}` until a tool worker expands them, so coordinators need none."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

from turnfleet_broker.errors import ConfigError

_VARIABLE = re.compile(r"\$\{(?:env:)?(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^}]*))?\}")


@dataclass(frozen=True, repr=False)  # any field may hold a secret
class Command:
    program: str
    args: list[str]
    env: dict[str, str]
    cwd: str | None

    def expanded(self) -> "Command":
        cwd = _expand(self.cwd) if self.cwd else None
        return Command(_expand(self.program), [*map(_expand, self.args)], _expand_values(self.env), cwd)


@dataclass(frozen=True, repr=False)
class Endpoint:
    url: str
    headers: dict[str, str]

    def expanded(self) -> "Endpoint":
        url = _expand(self.url)
        if not url.lower().startswith(("http://", "https://")):
            raise ConfigError("its url must start with http:// or https://")
        return Endpoint(url, _expand_values(self.headers))


def _expand(text: str) -> str:
    return _VARIABLE.sub(_value, text)


def _expand_values(mapping: Mapping[str, str]) -> dict[str, str]:
    return {name: _expand(value) for name, value in mapping.items()}


def _value(variable: re.Match[str]) -> str:
    name, default = variable["name"], variable["default"]
    if default is not None:
        return os.environ.get(name) or default
    if name not in os.environ:
        raise ConfigError(f"the variable {name} is not set in the tool worker")
    return os.environ[name]
