"""The body of a request, joined from bytes that were encoded once."""

from typing import NamedTuple

from turnfleet_broker.records import encode
from turnfleet_worker.agent import Agent
from turnfleet_worker.loop.actions import Step
from turnfleet_worker.loop.state import State

DEFAULT_MAX_TOKENS = 16_000


class Request(NamedTuple):
    body: bytes
    headers: dict[str, str]


def build_request(state: State, agent: Agent, step: Step) -> Request:
    fields = {"model": step.model, "max_tokens": agent.max_tokens or DEFAULT_MAX_TOKENS, "stream": True}
    parts = [encode(fields)[:-1]]
    if state.prefix.system.strip():
        parts += b',"system":', encode(state.prefix.system)
    if state.prefix.names:
        parts += b',"tools":', state.prefix.tools
    parts += b',"messages":[', b",".join(state.history.messages()), b"]}"
    return Request(b"".join(parts), {"turnfleet-purpose": "step"})
