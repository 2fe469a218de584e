"""Spans as OpenTelemetry's GenAI conventions name them. Those are still in development, so the names stay here."""

import os
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from turnfleet_broker import tracing
from turnfleet_broker.keys import split_key
from turnfleet_broker.records import CallStarted, encode
from turnfleet_broker.results import Outcome, Result, Usage

if TYPE_CHECKING:
    from opentelemetry.trace import Span

Scope = AbstractContextManager["Span | None"]

_MAX_CONTENT = 16_384


def invoke_agent(agent: str, key: str, turn: str, parent: str) -> Scope:
    if not tracing.is_on():
        return tracing.OFF
    attributes = {"gen_ai.agent.name": agent, "gen_ai.provider.name": "anthropic", **_place(key, turn)}
    return tracing.span(f"invoke_agent {agent}", _operation("invoke_agent") | attributes, parent=parent)


def end_turn(span: "Span", result: Result) -> None:
    span.set_attribute("turnfleet.status", result.status)
    if result.status == "failed":
        tracing.fail(span, "failed")


def chat(model: str, purpose: str) -> Scope:
    if not tracing.is_on():
        return tracing.OFF
    attributes = {"gen_ai.provider.name": "anthropic", "gen_ai.request.model": model, "turnfleet.purpose": purpose}
    return tracing.span(f"chat {model}", _operation("chat") | attributes, remote=True)


def end_chat(span: "Span", usage: Usage, stop_reason: str, text: str) -> None:
    span.set_attributes(
        {
            "gen_ai.usage.input_tokens": usage.prompt_tokens,
            "gen_ai.usage.cache_read.input_tokens": usage.cache_read_input_tokens,
            "gen_ai.usage.cache_creation.input_tokens": usage.cache_creation_input_tokens,
            "gen_ai.usage.output_tokens": usage.output_tokens,
            "gen_ai.response.finish_reasons": [stop_reason] * bool(stop_reason),
        }
    )
    if _captures_content():
        parts = [{"type": "text", "content": text[:_MAX_CONTENT]}]
        messages = [{"role": "assistant", "parts": parts, "finish_reason": stop_reason}]
        span.set_attribute("gen_ai.output.messages", encode(messages).decode())


def execute_tool(call: CallStarted, key: str, turn: str, parent: str) -> Scope:
    if not tracing.is_on():
        return tracing.OFF
    attributes = {"gen_ai.tool.name": call.name, "gen_ai.tool.call.id": call.use_id, **_place(key, turn)}
    return tracing.span(f"execute_tool {call.name}", _operation("execute_tool") | attributes, parent=parent)


def end_tool(span: "Span", call: CallStarted, outcome: Outcome, content: bytes) -> None:
    if outcome != "ok":
        tracing.fail(span, outcome)
    if call.use_id and _captures_content():  # else no model asked for it, and it may be a user's file
        span.set_attribute("gen_ai.tool.call.arguments", bytes(call.input)[:_MAX_CONTENT].decode(errors="ignore"))
        span.set_attribute("gen_ai.tool.call.result", content[:_MAX_CONTENT].decode(errors="ignore"))


def _operation(name: str) -> dict[str, str]:
    return {"gen_ai.operation.name": name}


def _place(key: str, turn: str) -> dict[str, str]:
    tenant, conversation = split_key(key)
    return {"gen_ai.conversation.id": conversation, "turnfleet.tenant": tenant, "turnfleet.turn": turn}


def _captures_content() -> bool:
    return os.getenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "").lower() in ("true", "span_only")
