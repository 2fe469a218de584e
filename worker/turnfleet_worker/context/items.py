"""The pieces of a history."""

from collections.abc import Callable
from dataclasses import dataclass, field

from turnfleet_broker.records import encode
from turnfleet_broker.results import Outcome
from turnfleet_broker.transcript import THINKING, Block, blocks_of, message, read_block, text_block, tool_result
from turnfleet_worker.context.size import estimate

_VERDICTS: dict[Outcome, str] = {
    "ok": "succeeded",
    "error": "failed",
    "timeout": "timed out",
    "interrupted": "was interrupted",
    "not_run": "did not run",
    "unknown": "has an unknown outcome",
}


@dataclass(slots=True)
class Answer:
    """What is known of one result, whatever becomes of its content."""

    number: int
    """Of the log entry that holds it whole."""
    name: str
    use_id: str
    outcome: Outcome
    write: bool
    tokens: int
    edited_by: str = ""
    """The stage that last replaced its content."""

    @property
    def verdict(self) -> str:
        return f"the call to {self.name} {_VERDICTS[self.outcome]}"


@dataclass(slots=True)
class Item:
    """The unit of editing. A round holds a reply and its results, so no edit can part them."""

    number: int
    """Of the log entry that began it."""
    kind: str
    """`input`, `note` or `round`; or the stage that put it in the place of others."""
    reply: bytes = b""
    """The encoded assistant message, if there is one."""
    user: bytes = b""
    """The encoded user message that follows, if there is one."""
    answers: list[Answer] = field(default_factory=list)
    tokens: int = 0
    thinks: bool = False
    accepted: bool = False
    """All of it has been in a request that the API took."""

    @classmethod
    def of_text(cls, number: int, kind: str, text: str) -> "Item":
        user = message("user", [text_block(text)])
        return cls(number, kind, user=user, tokens=estimate(user))

    def replace_results(self, texts: dict[int, str], stage: str) -> None:
        blocks: list[bytes] = list(map(bytes, blocks_of(self.user)))
        for position, answer in enumerate(self.answers):
            if (text := texts.get(answer.number)) is not None:
                blocks[position] = tool_result(answer.use_id, answer.outcome, encode(text))
                self.tokens -= answer.tokens
                answer.tokens, answer.edited_by = estimate(blocks[position]), stage
                self.tokens += answer.tokens
        self.user = message("user", blocks)

    def drop_blocks(self, unwanted: Callable[[Block], bool]) -> None:
        kept = [(raw, block) for raw in blocks_of(self.reply) if not unwanted(block := read_block(raw))]
        self.thinks = any(block.type in THINKING for _, block in kept)
        if all(block.type in THINKING for _, block in kept):
            kept, self.thinks = [], False
        self.reply = message("assistant", [raw for raw, _ in kept]) if kept else b""
        self.tokens = estimate(self.reply) + sum(answer.tokens for answer in self.answers)
