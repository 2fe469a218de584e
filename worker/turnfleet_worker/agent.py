"""An agent: frozen data, checked when it is made."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property

from turnfleet_broker.content import clean_text
from turnfleet_broker.errors import ConfigError
from turnfleet_broker.keys import NAME
from turnfleet_broker.records import encode
from turnfleet_tools.definition import Tool
from turnfleet_worker.options import Limits, check_positive


@dataclass(frozen=True)
class Agent:
    name: str
    _: KW_ONLY
    model: str
    system: str = ""
    tools: Sequence[Tool] = ()
    max_tokens: int | None = None
    """The most that one reply may have."""
    max_steps: int = 200
    """Model calls per turn."""
    limits: Limits = field(default_factory=Limits)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not re.fullmatch(NAME, self.name):
            raise ConfigError(f"an agent's name must be 1 to 64 letters, digits, '_', '.' or '-', not {self.name!r}")
        object.__setattr__(self, "tools", tuple(self.tools))
        try:
            self._check()
        except ConfigError as error:
            raise ConfigError(f"agent {self.name!r}: {error}") from None

    def _check(self) -> None:
        if not isinstance(self.model, str) or not self.model.strip():
            raise ConfigError(f"model must be a model's id, not {self.model!r}")
        if not isinstance(self.system, str) or clean_text(self.system) != self.system:
            raise ConfigError("system must be text, without NUL characters or lone surrogates")
        if not isinstance(self.limits, Limits):
            raise ConfigError(f"limits must be a Limits, not {type(self.limits).__name__}")
        check_positive(self, max_tokens=int, max_steps=int)
        names = set()
        for tool in self.tools:
            if not isinstance(tool, Tool):
                raise ConfigError(f"{getattr(tool, '__name__', tool)!r} is not a tool; decorate it with @tool")
            if tool.name in names:
                raise ConfigError(f"two tools are named {tool.name!r}")
            if tool.may_need_approval:
                raise ConfigError(f"tool {tool.name!r} asks for approval, which this version cannot wait for")
            names.add(tool.name)

    @cached_property
    def tools_by_name(self) -> dict[str, Tool]:
        return {tool.name: tool for tool in self.tools}

    @cached_property
    def encoded_tools(self) -> bytes:
        """Sorted, so that reordering the list in the code does not cost the prompt cache."""
        return encode([tool.definition for _, tool in sorted(self.tools_by_name.items())])
