"""The model behind `dev --scripted`: it repeats what it is told, and calls a tool when asked to."""

import re
from collections.abc import Iterator
from itertools import takewhile

from turnfleet.app import App
from turnfleet.testing.api import Call, Reply, Request, ScriptedAPI
from turnfleet.testing.api.models import KNOWN_MODELS, ModelSpec
from turnfleet.testing.api.wire import Json

_MOST_DELTAS = 100


def echo_api(app: App) -> ScriptedAPI:
    """It answers to whatever models the app's agents name."""
    unknown = {agent.model: ModelSpec() for agent in app.agents.values() if agent.model not in KNOWN_MODELS}
    return ScriptedAPI(echo, models=unknown, keep_requests=False)


def echo(request: Request) -> Reply:
    newest = list(_since_last_reply(request))
    last = next((block for block in newest if not _is_note(block.get("text", ""))), newest[0])
    if last["type"] == "tool_result":
        return _typed("\n".join(f"{result.name} said: {result.text}" for result in request.results))
    text = last.get("text", "something that is not text")
    name, _, arguments = text.strip().partition(" ")
    if name.startswith("/") and name[1:] in request.tools:
        return Reply(Call(name[1:], arguments.strip() or {}))
    return _typed(f"You said: {text}")


def _since_last_reply(request: Request) -> Iterator[Json]:
    """The blocks, newest first."""
    for message in takewhile(lambda each: each["role"] != "assistant", reversed(request.messages)):
        content = message["content"]
        yield from [{"type": "text", "text": content}] if isinstance(content, str) else reversed(content)


def _is_note(text: str) -> bool:
    """What the coordinator adds for the model, as after a handback."""
    return re.match(r"\[[A-Z][^]]* ", text) is not None and text.endswith("]")


def _typed(text: str) -> Reply:
    return Reply(text, chunk=max(4, len(text) // _MOST_DELTAS), delay=0.02)
