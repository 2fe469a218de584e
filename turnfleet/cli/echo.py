"""The model behind `dev --scripted`: it repeats what it is told, and calls a tool when asked to."""

from turnfleet.app import App
from turnfleet.testing.api import Call, Reply, Request, ScriptedAPI
from turnfleet.testing.api.models import KNOWN_MODELS, ModelSpec

_MOST_DELTAS = 100


def echo_api(app: App) -> ScriptedAPI:
    """It answers to whatever models the app's agents name."""
    unknown = {agent.model: ModelSpec() for agent in app.agents.values() if agent.model not in KNOWN_MODELS}
    return ScriptedAPI(echo, models=unknown, keep_requests=False)


def echo(request: Request) -> Reply:
    content = request.messages[-1]["content"]
    last = {"type": "text", "text": content} if isinstance(content, str) else content[-1]
    if last["type"] == "tool_result":
        return _typed("\n".join(f"{result.name} said: {result.text}" for result in request.results))
    text = last.get("text", "something that is not text")
    name, _, arguments = text.strip().partition(" ")
    if name.startswith("/") and name[1:] in request.tools:
        return Reply(Call(name[1:], arguments.strip() or {}))
    return _typed(f"You said: {text}")


def _typed(text: str) -> Reply:
    return Reply(text, chunk=max(4, len(text) // _MOST_DELTAS), delay=0.02)
