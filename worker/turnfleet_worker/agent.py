"""An agent: frozen data, checked when it is made."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

from turnfleet_broker.content import clean_text
from turnfleet_broker.errors import ConfigError
from turnfleet_broker.keys import NAME
from turnfleet_broker.records import encode
from turnfleet_tools.definition import Tool
from turnfleet_worker.context.reading import read_result
from turnfleet_worker.options import Compaction, Json, Limits, ModelOptions, check_positive
from turnfleet_worker.output import Output
from turnfleet_worker.policy import Hooks, Permissions

_MIN_WINDOW = 1000


@dataclass(frozen=True, eq=False)
class Agent:
    name: str
    _: KW_ONLY
    model: str
    system: str = ""
    tools: Sequence[Tool] = ()
    output: Any = None
    """A type or a JSON schema. The turn's last reply must match it, and is given as `Result.output`."""
    fallback_model: str | None = None
    """Takes over for the rest of a turn when the model is overloaded."""
    max_tokens: int | None = None
    """The most that one reply may have. By default 16,000, raised once if a reply needs more."""
    max_steps: int = 200
    """Replies per turn."""
    max_cost_usd: float | None = None
    """Per turn. It is checked between steps, so the last one may go over."""
    context_window: int = 200_000
    """The tokens that the conversation is kept within, unless the model has fewer."""
    compaction: Compaction = field(default_factory=Compaction)
    limits: Limits = field(default_factory=Limits)
    options: ModelOptions = field(default_factory=ModelOptions)
    permissions: Permissions = field(default_factory=Permissions)
    hooks: Hooks = field(default_factory=Hooks)
    answer: Output | None = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not re.fullmatch(NAME, self.name):
            raise ConfigError(f"an agent's name must be 1 to 64 letters, digits, '_', '.' or '-', not {self.name!r}")
        object.__setattr__(self, "tools", tuple(self.tools))
        try:
            self._check()
        except ConfigError as error:
            raise ConfigError(f"agent {self.name!r}: {error}") from None

    def _check(self) -> None:
        for name in ("model", "fallback_model"):
            model = getattr(self, name)
            if not (isinstance(model, str) and model.strip()) and (name == "model" or model is not None):
                raise ConfigError(f"{name} must be a model's id, not {model!r}")
        if not isinstance(self.system, str) or clean_text(self.system) != self.system:
            raise ConfigError("system must be text, without NUL characters or lone surrogates")
        for name, kind in (
            ("compaction", Compaction),
            ("limits", Limits),
            ("permissions", Permissions),
            ("hooks", Hooks),
            ("options", ModelOptions),
        ):
            if not isinstance(getattr(self, name), kind):
                raise ConfigError(f"{name} must be a {kind.__name__}, not {type(getattr(self, name)).__name__}")
        check_positive(self, max_tokens=int, max_steps=int, max_cost_usd=float, context_window=int)
        if self.context_window < _MIN_WINDOW:
            raise ConfigError(f"context_window must be at least {_MIN_WINDOW} tokens, not {self.context_window}")
        for tool in self.tools:
            if not isinstance(tool, Tool):
                raise ConfigError(f"{getattr(tool, '__name__', tool)!r} is not a tool; decorate it with @tool")
        for name, count in Counter(each["name"] for each in self.definitions).items():
            if count > 1:
                raise ConfigError(f"two tools are named {name!r}")
        object.__setattr__(self, "answer", None if self.output is None else Output(self.output))

    @cached_property
    def tools_by_name(self) -> dict[str, Tool]:
        return {tool.name: tool for tool in self._with_built_in}

    @cached_property
    def tool_names(self) -> frozenset[str]:
        """Of all that the model may be offered."""
        return frozenset(each["name"] for each in self.definitions)

    @cached_property
    def models(self) -> frozenset[str]:
        """Those that a turn may run on."""
        return frozenset(filter(None, (self.model, self.fallback_model, *self.options.allowed_models)))

    @cached_property
    def may_ask(self) -> bool:
        """Whether a call can need the policy or a person."""
        permissions = self.permissions
        return bool(
            permissions.can_use_tool or permissions.mode == "ask" or any(each.may_need_approval for each in self.tools)
        )

    @cached_property
    def efforts(self) -> frozenset[str]:
        return frozenset(filter(None, (self.options.effort, *self.options.allowed_efforts)))

    @cached_property
    def prompt(self) -> str:
        instruction = self.answer.instruction if self.answer else ""
        return "\n\n".join(filter(None, (self.system, instruction)))

    def encoded_tools(self, only: Collection[str] | None = None) -> bytes:
        """Sorted, so that reordering the list in the code does not cost the prompt cache."""
        if only is None:
            return self._all_encoded_tools
        chosen = (
            each for each in self.definitions if each["name"] in only or (only and each is read_result.definition)
        )
        return encode(sorted(chosen, key=lambda each: each["name"]))

    @cached_property
    def _all_encoded_tools(self) -> bytes:
        return self.encoded_tools(self.tool_names)

    @cached_property
    def definitions(self) -> list[Json]:
        definitions = [*(tool.definition for tool in self._with_built_in), *self.options.server_tools]
        if self.options.advisor:
            definitions.append({"type": "advisor_20260301", "name": "advisor", "model": self.options.advisor})
        return definitions

    @property
    def _with_built_in(self) -> Sequence[Tool]:
        """From the first step on, since adding it when it is needed would change the prefix."""
        return [*self.tools, read_result] if self.tools else ()
