"""The shape of a request. Fields that no rule reads are left out, and so they pass."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, Struct, field

from .errors import Rejected
from .wire import Json


class Message(Struct):
    role: Literal["user", "assistant", "system"]
    content: str | list[Json]


class BlockBinding(Struct):
    prefix_mismatch_behavior: Literal["error", "drop_block"] | None = None


class ThinkingConfig(Struct):
    type: Literal["adaptive", "enabled", "disabled"]
    display: str | None = None
    block_binding: BlockBinding | None = None


class ToolChoice(Struct):
    type: Literal["auto", "none", "any", "tool"]
    name: str | None = None
    disable_parallel_tool_use: bool = False


class TaskBudget(Struct):
    type: Literal["tokens"]
    total: Annotated[int, Meta(ge=20_000)]
    remaining: int | None = None


class OutputFormat(Struct):
    type: Literal["json_schema"]
    schema: Json


class OutputConfig(Struct):
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None
    task_budget: TaskBudget | None = None
    format: OutputFormat | None = None


class Trigger(Struct):
    value: int


class ContextEdit(Struct):
    type: str
    trigger: Trigger | None = None


class ContextManagement(Struct):
    edits: list[ContextEdit] = []


class Params(Struct):
    model: str
    messages: list[Message]
    max_tokens: Annotated[int, Meta(ge=0)] | None = None
    system: str | list[Json] = ""
    tools: list[Json] = []
    tool_choice: ToolChoice = field(default_factory=lambda: ToolChoice("auto"))
    thinking: ThinkingConfig = field(default_factory=lambda: ThinkingConfig("adaptive"))
    output_config: OutputConfig = field(default_factory=OutputConfig)
    stop_sequences: list[str] = []
    stream: bool = False
    speed: Literal["standard", "fast"] | None = None
    cache_control: Json | None = None
    context_management: ContextManagement | None = None
    compaction: Json | None = None
    thread: Json | None = None
    fallbacks: Literal["default"] | Annotated[list[Any], Meta(max_length=3)] | None = None
    temperature: Any = UNSET
    top_p: Any = UNSET
    top_k: Any = UNSET

    @property
    def effort(self) -> str:
        return self.output_config.effort or ("high" if "fable" in self.model else "medium")

    @property
    def drops_mismatched_thinking(self) -> bool:
        binding = self.thinking.block_binding
        return binding is not None and binding.prefix_mismatch_behavior == "drop_block"


def parse_params(body: object) -> Params:
    try:
        return msgspec.convert(body, Params)
    except msgspec.ValidationError as error:
        raise Rejected(str(error)) from None


def as_blocks(content: str | list[Json] | None) -> list[Json]:
    """A string is short for one text block."""
    if not content:
        return []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content
