"""Slash commands, written in Python or Markdown."""

import functools
import inspect
import re
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any, get_args, overload

from turnfleet_broker.content import clean_text
from turnfleet_broker.errors import ConfigError
from turnfleet_tools.functions import name_of
from turnfleet_worker.options import Effort
from turnfleet_worker.prompt.documents import Document, read_document
from turnfleet_worker.prompt.placeholders import has_placeholder, substitute
from turnfleet_worker.prompt.sources import NAME, Location, blaming, check_name, load_named, visible_entries

_INVOCATION = re.compile(rf"\s*/({NAME})(?!\S)")
_MAX_BORROWED_DESCRIPTION = 100


@dataclass(frozen=True)
class Expand:
    """Run the model on this prompt."""

    prompt: str
    _: KW_ONLY
    tools: Sequence[str] | None = None
    """The only tools on offer for the turn. None leaves them all."""
    model: str | None = None
    effort: str | None = None
    then: str | None = None
    """The input that follows this turn."""

    def __post_init__(self) -> None:
        _clean_fields(self, "prompt", optional=("model", "then"))
        if self.effort not in (None, *get_args(Effort)):
            raise ConfigError(f"effort must be one of {', '.join(get_args(Effort))}, not {self.effort!r}")
        if self.tools is not None:
            listed = isinstance(self.tools, Collection) and not isinstance(self.tools, str)
            if not listed or not all(isinstance(name, str) and name for name in self.tools):
                raise ConfigError(f"tools must be a list of tools' names, not {self.tools!r}")
            object.__setattr__(self, "tools", tuple(self.tools))


@dataclass(frozen=True)
class Say:
    """Answer without the model."""

    text: str
    _: KW_ONLY
    then: str | None = None
    """The input that follows this turn."""

    def __post_init__(self) -> None:
        _clean_fields(self, "text", optional=("then",))


Outcome = str | Say | Expand
Run = Callable[[Any, str], Outcome | Awaitable[Outcome]]


@dataclass(frozen=True)
class Command:
    name: str
    description: str
    run: Run
    """Called as `run(ctx, arguments)`; it may be async. Returning text is the same as `Say(text)`."""
    argument_hint: str = ""

    def __post_init__(self) -> None:
        check_name("command", self.name)
        with blaming(f"command {self.name!r}"):
            for name in ("description", "argument_hint"):
                if not isinstance(value := getattr(self, name), str):
                    raise ConfigError(f"{name} must be text, not {value!r}")
                object.__setattr__(self, name, " ".join(clean_text(value).split()))
            try:
                inspect.signature(self.run).bind("ctx", "arguments")
            except (TypeError, ValueError):
                raise ConfigError("it must be a function of (ctx, arguments)") from None


@dataclass(frozen=True)
class Template:
    """The `run` of a Markdown command."""

    expand: Expand
    """With its placeholders still in. Its tools, model and effort can be checked against an agent at start."""

    def __post_init__(self) -> None:
        if self.expand.then and has_placeholder(self.expand.then.split()[0]):
            raise ConfigError("then may not begin with a placeholder, or the user's text could become a command")

    def __call__(self, ctx: object, arguments: str) -> Say | Expand:
        prompt = substitute(self.expand.prompt, arguments)
        if arguments and not has_placeholder(self.expand.prompt):
            prompt += f"\n\n{arguments}"
        if not prompt.strip():
            return Say("This command needs arguments.")
        return replace(self.expand, prompt=prompt, then=self.expand.then and substitute(self.expand.then, arguments))


@overload
def command(run: Run, /, *, name: str = ..., description: str = ..., argument_hint: str = ...) -> Command: ...
@overload
def command(*, name: str = ..., description: str = ..., argument_hint: str = ...) -> Callable[[Run], Command]: ...
def command(
    run: Run | None = None, /, *, name: str | None = None, description: str | None = None, argument_hint: str = ""
) -> Any:
    """Make a function of `(ctx, arguments)` a command. The description is its docstring's first paragraph."""
    if run is None:
        return functools.partial(command, name=name, description=description, argument_hint=argument_hint)
    if not callable(run):
        raise ConfigError(f"@command takes its options by keyword, as in @command(name={run!r})")
    if name is None:
        name = name_of(run)
    if description is None:
        description = (inspect.getdoc(run) or "").partition("\n\n")[0]
    return Command(name, description, run, argument_hint)


def parse_invocation(text: str) -> tuple[str, str] | None:
    """The name and the arguments of "/name arguments"."""
    match = _INVOCATION.match(text)
    return (match[1], text[match.end() :].strip()) if match else None


def load_commands(*sources: Location | Command) -> tuple[Command, ...]:
    """A path is a Markdown file or a folder of them. A command has its file's name."""
    return load_named(
        Command,
        sources,
        find=find_command_files,
        read=_read_command,
        expected="a path or a function decorated with @command",
        expected_at_path="a .md file, or a folder with some",
    )


def find_command_files(path: Path) -> list[Path]:
    files = [each for each in visible_entries(path) if each.stem.lower() != "readme"] if path.is_dir() else [path]
    return [file for file in files if file.suffix.lower() == ".md"]


def _read_command(file: Path) -> Command:
    with blaming(file):
        document = read_document(file)
        if not document.body:
            raise ConfigError("it has no prompt")
        model, effort = document.text("model"), document.text("effort")
        expand = Expand(
            document.body,
            tools=document.names("allowed-tools"),
            model=None if model == "inherit" else model,
            effort=effort and effort.lower(),
            then=document.text("then"),
        )
        first_line = document.body.partition("\n")[0].lstrip("# ")[:_MAX_BORROWED_DESCRIPTION]
        return Command(file.stem, document.text("description") or first_line, Template(expand), _hint(document))


def _hint(document: Document) -> str:
    if isinstance(hint := document.fields.get("argument-hint"), list):  # To YAML, "[order]" is a list.
        return f"[{', '.join(hint)}]"
    return document.text("argument-hint") or ""


def _clean_fields(outcome: Say | Expand, required: str, *, optional: Sequence[str]) -> None:
    """Odd characters are made visible, not refused, since they may come from what the user typed."""
    for name in (required, *optional):
        value = getattr(outcome, name)
        if value is None and name in optional:
            continue
        if not isinstance(value, str) or not value.strip():
            raise ConfigError(f"{name} must be text that is not blank, not {value!r:.80}")
        object.__setattr__(outcome, name, clean_text(value))
