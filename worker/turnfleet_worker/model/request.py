"""The body of a request, joined from bytes that were encoded once."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from turnfleet_broker.records import encode
from turnfleet_broker.transcript import message, text_block
from turnfleet_worker.agent import Agent
from turnfleet_worker.loop.actions import Step
from turnfleet_worker.loop.state import State
from turnfleet_worker.model.caching import marked_messages, marked_prefix
from turnfleet_worker.options import ModelOptions

_BETA_BY_TYPE = {
    "advisor_20260301": "advisor-tool-2026-03-01",
    "clear_tool_uses_20250919": "context-management-2025-06-27",
    "clear_thinking_20251015": "context-management-2025-06-27",
    "compact_20260112": "compact-2026-01-12",
}


class Request(NamedTuple):
    model: str
    body: bytes
    headers: dict[str, str]
    options: ModelOptions
    fast: bool = False
    uncached_tokens: int = 0
    """An estimate of what it will take of the rate limit."""


def build_request(state: State, agent: Agent, step: Step) -> Request:
    forced = (agent.options.tool_choice or {}).get("name")
    may_force = not state.turn.steps and (forced is None or forced in state.prefix.names)
    return _request(state, agent, step.model, step.max_tokens, may_force, "step", ())


def summary_request(state: State, agent: Agent, max_tokens: int, task: str) -> Request:
    """The request that is cached, with a question after it. Even turning the tools off would void the cache."""
    question = message("user", [text_block(task)])
    return _request(state, agent, state.choice.model_for(agent), max_tokens, False, "summary", [question])


def _request(
    state: State, agent: Agent, model: str, max_tokens: int, may_force: bool, purpose: str, more: Sequence[bytes]
) -> Request:
    options, history = agent.options, state.history
    has_tools, unbound, used = bool(state.prefix.names), state.thinking.unbound, state.spending.tokens_out_of_view
    used *= bool(agent.limits.task_budget)
    opening, betas = _opening(agent, model, max_tokens, state.choice.effort, may_force, has_tools, unbound, used)
    prefix = marked_prefix(state.prefix.system, state.prefix.tools, options.cache_ttl)
    messages = [*marked_messages(list(history.messages()), options.cache_ttl), *more]
    messages[0] = b'%b%b,"messages":[%b' % (opening, prefix, messages[0])
    messages[-1] += b"]}"
    headers = {"turnfleet-purpose": purpose, "anthropic-beta": betas} if betas else {"turnfleet-purpose": purpose}
    tokens = history.unsent_tokens if state.cache.is_warm(state, agent) else history.size(state)
    return Request(model, b",".join(messages), headers, options, _is_fast(agent, model), tokens)


def plain_request(model: str, options: ModelOptions, purpose: str, max_tokens: int, system: str, text: str) -> Request:
    """One question, outside any conversation."""
    body = {"model": model, "max_tokens": max_tokens, "stream": True, "messages": [{"role": "user", "content": text}]}
    encoded = encode(body | {"system": system} if system else body)
    return Request(model, encoded, {"turnfleet-purpose": purpose}, options, uncached_tokens=len(encoded) // 4)


def _is_fast(agent: Agent, model: str) -> bool:
    return agent.options.fast and model == agent.model


@lru_cache(maxsize=1024)
def _opening(
    agent: Agent, model: str, max_tokens: int, effort: str, may_force: bool, has_tools: bool, unbound: bool, used: int
) -> tuple[bytes, str]:
    """The body up to its prefix, and the betas that it needs."""
    options = agent.options
    betas = list(options.betas)
    output: dict[str, Any] = {}
    if effort := effort or options.effort or "":
        output["effort"] = effort
    if agent.answer and agent.answer.format:
        output["format"] = agent.answer.format
    if agent.limits.task_budget:
        output["task_budget"] = {"type": "tokens", "total": agent.limits.task_budget}
        if used:  # the model counts what it sees, and no longer sees these
            output["task_budget"]["remaining"] = max(0, agent.limits.task_budget - used)
        betas.append("task-budgets-2026-03-13")

    thinking = options.thinking
    if unbound:
        binding = {"prefix_mismatch_behavior": "drop_block"}
        thinking = {"type": "adaptive", **(thinking or {}), "block_binding": binding}
        betas.append("thinking-binding-controls-2026-08-01")
    choice = options.tool_choice if has_tools else None
    if choice and choice.get("type") in ("any", "tool") and not may_force:
        choice = {key: value for key, value in choice.items() if key != "name"} | {"type": "auto"}

    typed = [*agent.definitions, *(options.context_management or {}).get("edits", ())]
    betas += (_BETA_BY_TYPE[each["type"]] for each in typed if each.get("type") in _BETA_BY_TYPE)
    optional = {
        "thinking": thinking,
        "tool_choice": choice,
        "stop_sequences": options.stop_sequences,
        "speed": "fast" if _is_fast(agent, model) else None,
        "metadata": options.metadata,
        "context_management": options.context_management,
        **options.extra,
        "output_config": output | options.extra.get("output_config", {}),
    }
    fields = {"model": model, "max_tokens": max_tokens, "stream": True}
    fields |= {name: value for name, value in optional.items() if value or name in options.extra}
    return encode(fields)[:-1], ",".join(dict.fromkeys(betas))
