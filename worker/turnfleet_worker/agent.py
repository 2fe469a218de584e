"""An agent: frozen data, checked when it is made."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, reduce
from os import PathLike
from typing import Any

from turnfleet_broker.content import is_clean_text
from turnfleet_broker.errors import ConfigError
from turnfleet_broker.keys import is_name
from turnfleet_broker.records import encode
from turnfleet_tools.definition import Tool
from turnfleet_tools.toolset import Toolset
from turnfleet_worker.built_in import delegator, skill_reader
from turnfleet_worker.combining import both_hooks, guarded_by, within
from turnfleet_worker.context.reading import read_result
from turnfleet_worker.options import Compaction, Json, Limits, ModelOptions, check_positive
from turnfleet_worker.output import Output
from turnfleet_worker.policy import Hooks, Permissions
from turnfleet_worker.prompt.assembly import Prompt, assemble
from turnfleet_worker.prompt.commands import Command, Template, load_commands
from turnfleet_worker.prompt.plugins import Plugin, load_plugin
from turnfleet_worker.prompt.skills import Skill, load_skills
from turnfleet_worker.prompt.sources import Location

SHIPPED_COMMANDS = {
    "/clear": "Start afresh: the model forgets the conversation so far.",
    "/compact": "Replace the conversation so far by a summary. Text after it says what to keep.",
    "/cost": "Show what the conversation has cost.",
    "/help": "List the commands.",
    "/model": "Show the model, or choose another.",
}
MAX_DEPTH = 3
_MIN_WINDOW = 1000


@dataclass(frozen=True, eq=False)
class Agent:
    name: str
    _: KW_ONLY
    model: str
    system: str | None = None
    """By default a short general one."""
    tools: Sequence[Tool | Toolset] = ()
    subagents: Sequence["Agent"] = ()
    description: str = ""
    """For the model of an agent that has this one as a sub-agent."""
    commands: Sequence[Location | Command] = ()
    """`"/compact"`, `"/clear"`, `"/model"`, `"/cost"`, `"/help"`, `@command`s, and Markdown files or their folders."""
    skills: Sequence[Location | Skill] = ()
    plugins: Sequence[Location | Plugin] = ()
    """Entry points by name, or folders. What they bundle is added to this agent, their agents as sub-agents."""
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
    prompt: Prompt = field(default_factory=Prompt)
    compaction: Compaction = field(default_factory=Compaction)
    limits: Limits = field(default_factory=Limits)
    options: ModelOptions = field(default_factory=ModelOptions)
    permissions: Permissions = field(default_factory=Permissions)
    hooks: Hooks = field(default_factory=Hooks)
    answer: Output | None = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not is_name(self.name):
            raise ConfigError(f"an agent's name must be 1 to 64 letters, digits, '_', '.' or '-', not {self.name!r}")
        try:
            self._load()
            self._check()
        except ConfigError as error:
            raise ConfigError(f"agent {self.name!r}: {error}") from None

    def _load(self) -> None:
        """Afterwards the fields hold no path and no plugin, so that a copy of the agent reads no file."""
        for name in ("tools", "subagents", "commands", "skills", "plugins"):
            if isinstance(getattr(self, name), str | PathLike):
                raise ConfigError(f"{name} must be a list")
        plugins = [load_plugin(each) for each in self.plugins]

        def gathered(ours: str, theirs: str) -> tuple[Any, ...]:
            return (*getattr(self, ours), *(each for plugin in plugins for each in getattr(plugin, theirs)))

        commands = gathered("commands", "commands")
        shipped = tuple(each for each in commands if isinstance(each, str) and each in SHIPPED_COMMANDS)
        if not all(
            isinstance(each, Hooks) for each in (self.hooks, *(plugin.hooks or self.hooks for plugin in plugins))
        ):
            raise ConfigError("hooks must be a Hooks")
        loaded = {
            "tools": gathered("tools", "tools"),
            "subagents": gathered("subagents", "agents"),
            "commands": shipped + load_commands(*(each for each in commands if each not in shipped)),
            "skills": load_skills(*gathered("skills", "skills")),
            "hooks": reduce(both_hooks, (plugin.hooks for plugin in plugins if plugin.hooks), self.hooks),
            "plugins": (),
        }
        for name, value in loaded.items():
            object.__setattr__(self, name, value)

    def _check(self) -> None:
        for name in ("model", "fallback_model"):
            model = getattr(self, name)
            if not (isinstance(model, str) and model.strip()) and (name == "model" or model is not None):
                raise ConfigError(f"{name} must be a model's id, not {model!r}")
        if self.system is not None and not is_clean_text(self.system):
            raise ConfigError("system must be text, without NUL characters or lone surrogates")
        for name, kind in (
            ("compaction", Compaction),
            ("limits", Limits),
            ("prompt", Prompt),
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
            if not isinstance(tool, Tool | Toolset):
                raise ConfigError(f"{getattr(tool, '__name__', tool)!r} is not a tool; decorate it with @tool")
        self._check_composition()
        for name, count in Counter(each["name"] for each in self.definitions).items():
            if count > 1:
                raise ConfigError(f"two tools are named {name!r}")
        object.__setattr__(self, "answer", None if self.output is None else Output(self.output))

    def _check_composition(self) -> None:
        if not all(isinstance(each, Agent) for each in self.subagents):
            raise ConfigError("each of subagents must be an Agent")
        if len(self.subagents_by_name) < len(self.subagents) or len(self.commands_by_name) < len(self.commands):
            raise ConfigError("two sub-agents, or two commands, have the same name")
        if self.depth > MAX_DEPTH:
            raise ConfigError(f"its sub-agents go {self.depth} levels deep; the limit is {MAX_DEPTH}")
        for name, command in self.commands_by_name.items():
            if command and isinstance(command.run, Template):
                wanted = command.run.expand
                for kind, names, allowed in (
                    ("model", [wanted.model], self.models),
                    ("effort", [wanted.effort], self.efforts),
                    ("tool", () if self.toolsets else wanted.tools or (), self.tool_names),
                ):
                    if stray := [each for each in names if each and each not in allowed]:
                        raise ConfigError(f"the command /{name} wants the {kind} {stray[0]!r}, which it does not allow")

    def family(self) -> Iterator[tuple[tuple[str, ...], "Agent"]]:
        """This agent and all below it, each with the names that lead to it."""
        yield (self.name,), self
        for child in self.subagents_by_name.values():
            yield from (((self.name, *path), agent) for path, agent in child.family())

    @cached_property
    def toolsets(self) -> list[Toolset]:
        """Those whose tools are not known yet; see `toolsets.resolved`."""
        return [each for each in self.tools if isinstance(each, Toolset)]

    @cached_property
    def depth(self) -> int:
        return max((1 + each.depth for each in self.subagents), default=0)

    @cached_property
    def subagents_by_name(self) -> dict[str, "Agent"]:
        """Each under this agent's permissions and tool guards as well as its own."""
        return {
            each.name: replace(
                each, permissions=within(self.permissions, each.permissions), hooks=guarded_by(self.hooks, each.hooks)
            )
            for each in self.subagents
        }

    @cached_property
    def commands_by_name(self) -> dict[str, Command | None]:
        """None for those that turnfleet ships."""
        return dict((each.name, each) if isinstance(each, Command) else (str(each)[1:], None) for each in self.commands)

    @cached_property
    def skills_by_name(self) -> dict[str, Skill]:
        return {each.name: each for each in self.skills if isinstance(each, Skill)}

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
            permissions.can_use_tool
            or permissions.mode == "ask"
            or any(each.may_need_approval for each in self._with_built_in)
        )

    @cached_property
    def efforts(self) -> frozenset[str]:
        return frozenset(filter(None, (self.options.effort, *self.options.allowed_efforts)))

    @cached_property
    def system_prompt(self) -> str:
        instruction = self.answer.instruction if self.answer else ""
        return assemble(self.system, self.prompt, list(self.skills_by_name.values()), instruction)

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

    @cached_property
    def _with_built_in(self) -> Sequence[Tool]:
        tools = [tool for tool in self.tools if isinstance(tool, Tool) and not tool.errand]
        if self.skills:
            tools.append(skill_reader(list(self.skills_by_name.values())))
        if self.subagents:
            tools.append(delegator({each.name: each.description for each in self.subagents}))
        # From the first step on, since adding it when it is needed would change the prefix.
        return [*tools, read_result] if tools else ()
