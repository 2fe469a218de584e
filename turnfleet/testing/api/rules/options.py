"""Rules for the top-level options, and the beta headers that some of them need."""

from collections.abc import Iterator, Set

from msgspec import UNSET

from ..errors import Rejected
from ..models import ModelSpec
from ..params import Params, as_blocks
from .tools import check_strict_schema

BINDING_BETA = "thinking-binding-controls-2026-08-01"
MIN_COMPACTION_TRIGGER = 50_000

_EDIT_BETAS = {
    "clear_tool_uses_20250919": "context-management-2025-06-27",
    "clear_thinking_20251015": "context-management-2025-06-27",
    "compact_20260112": "compact-2026-01-12",
}


def check_options(params: Params, spec: ModelSpec, betas: Set[str]) -> None:
    for option, beta in _betas_needed(params):
        if beta not in betas:
            raise Rejected(f"{option}: this needs the header `anthropic-beta: {beta}`")
    for name in ("temperature", "top_p", "top_k"):
        if getattr(params, name) is not UNSET:
            raise Rejected(f"`{name}` is not supported for this model.")
    if params.max_tokens is not None and params.max_tokens > spec.max_tokens:
        raise Rejected(
            f"max_tokens: {params.max_tokens} > {spec.max_tokens}, "
            f"which is the maximum allowed number of output tokens for {params.model}"
        )
    if params.output_config.format:
        check_strict_schema(params.output_config.format.schema, "output_config.format.schema")
    _check_family(params)
    _check_thinking(params)
    _check_compaction(params)


def _betas_needed(params: Params) -> Iterator[tuple[str, str]]:
    if params.thinking.block_binding:
        yield "thinking.block_binding", BINDING_BETA
    if params.output_config.task_budget:
        yield "output_config.task_budget", "task-budgets-2026-03-13"
    if params.compaction:
        yield "compaction", "compact-2026-09-04"
    if params.thread:
        yield "thread", "message-threads-2026-08-12"
    if params.fallbacks:
        yield "fallbacks", "server-side-fallback-2026-07-01"
    if params.context_management:
        for edit in params.context_management.edits:
            if edit.type in _EDIT_BETAS:
                yield f"context_management.edits: {edit.type}", _EDIT_BETAS[edit.type]
    for index, tool in enumerate(params.tools):
        if tool.get("type") == "advisor_20260301":
            yield f"tools.{index}", "advisor-tool-2026-03-01"
    for index, message in enumerate(params.messages):
        if message.role == "system":
            for block in as_blocks(message.content):
                if block.get("type") in ("tool_addition", "tool_removal"):
                    yield f"messages.{index}: {block['type']}", "inline-tools-2026-09-15"


def _check_family(params: Params) -> None:
    haiku = "haiku" in params.model
    if params.tool_choice.type in ("any", "tool") and not haiku:
        raise Rejected('tool_choice: type "tool" and "any" are not supported for this model.')
    if params.fallbacks and haiku:
        raise Rejected("`fallbacks` is not supported for this model.")
    if params.speed == "fast" and (haiku or "sonnet" in params.model):
        raise Rejected('speed: "fast" is not supported for this model.')


def _check_thinking(params: Params) -> None:
    kind = params.thinking.type
    may_disable = "haiku" in params.model and params.effort in ("low", "medium", "high")
    if kind == "enabled" or (kind == "disabled" and not may_disable):
        raise Rejected(
            f'"thinking.type.{kind}" is not supported for this model. '
            'Use "thinking.type.adaptive" and "output_config.effort" to control thinking behavior.'
        )
    if params.thinking.block_binding and kind != "adaptive":
        raise Rejected("thinking.block_binding: only adaptive thinking has it")


def _check_compaction(params: Params) -> None:
    if params.compaction and (params.context_management or params.stop_sequences or params.output_config.format):
        raise Rejected("compaction: cannot be used with `context_management`, `stop_sequences` or an output format")
    for edit in params.context_management.edits if params.context_management else ():
        if edit.type == "compact_20260112" and edit.trigger and edit.trigger.value < MIN_COMPACTION_TRIGGER:
            raise Rejected(f"context_management.edits: the trigger must be at least {MIN_COMPACTION_TRIGGER}")
