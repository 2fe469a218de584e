"""A request, as a script or a test wants to read it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from .wire import Json


@dataclass(frozen=True)
class ToolResult:
    id: str
    name: str
    """The tool that was called."""
    text: str
    """The text of `content`; several blocks are joined by newlines."""
    is_error: bool
    content: str | list[Json] | None
    """As it was sent."""


@dataclass(repr=False, eq=False)
class Request:
    body: Json
    raw: bytes
    headers: Mapping[str, str]
    usage: Json = field(default_factory=dict)
    """As reported in the reply. Output tokens are filled in when it ends."""

    def __repr__(self) -> str:
        return f"<Request to {self.model}: step {self.step} of {self.prompt[:60]!r}>"

    @property
    def model(self) -> str:
        return str(self.body["model"])

    @property
    def messages(self) -> list[Json]:
        messages: list[Json] = self.body["messages"]
        return messages

    @property
    def tools(self) -> list[str]:
        """The names of the tools on offer."""
        return [tool["name"] for tool in self.body.get("tools", ()) if "name" in tool]

    @property
    def purpose(self) -> str | None:
        return self.headers.get("turnfleet-purpose")

    @property
    def prompt(self) -> str:
        """The last text block of the latest user message that has text and no tool result."""
        return _next_prompt(reversed(self.messages))

    @property
    def first_prompt(self) -> str:
        return _next_prompt(self.messages)

    @property
    def step(self) -> int:
        """How many assistant messages follow `prompt`."""
        steps = 0
        for message in reversed(self.messages):
            if _prompt_of(message):
                break
            steps += message["role"] == "assistant"
        return steps

    @property
    def results(self) -> list[ToolResult]:
        """The tool results that follow the last assistant message, in order."""
        found: list[Json] = []
        for message in reversed(self.messages):
            if message["role"] == "assistant":
                break
            found[:0] = _of_type("tool_result", message["content"])
        return [
            ToolResult(
                id=result["tool_use_id"],
                name=self._called_tool(result["tool_use_id"]),
                text="\n".join(block["text"] for block in _of_type("text", result.get("content"))),
                is_error=bool(result.get("is_error")) or result.get("status") == "failed",
                content=result.get("content"),
            )
            for result in found
        ]

    def _called_tool(self, call_id: str) -> str:
        calls = (call for message in reversed(self.messages) for call in _of_type("tool_use", message["content"]))
        return next((call["name"] for call in calls if call["id"] == call_id), "")


def _of_type(kind: str, content: str | list[Json] | None) -> list[Json]:
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content or []
    return [block for block in blocks if block["type"] == kind]


def _prompt_of(message: Json) -> str:
    if message["role"] != "user" or _of_type("tool_result", message["content"]):
        return ""
    texts = _of_type("text", message["content"])
    return texts[-1]["text"] if texts else ""


def _next_prompt(messages: Iterable[Json]) -> str:
    return next(filter(None, map(_prompt_of, messages)), "")
