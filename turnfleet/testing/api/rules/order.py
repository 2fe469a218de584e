"""Rules for what may follow what: roles, and calls with their results."""

from collections.abc import Container
from itertools import groupby, pairwise
from operator import attrgetter

from ..errors import Rejected
from ..params import Params
from ..prompt import Block, Prompt

_SERVER_CALLS = ("server_tool_use", "mcp_tool_use")


def check_order(params: Params, prompt: Prompt, paused_at: Container[bytes]) -> None:
    """`paused_at` holds the last blocks of replies that are known to have stopped with `pause_turn`."""
    # Neighbours with the same role count as one message.
    turns = [list(blocks) for _, blocks in groupby(prompt.messages, attrgetter("role"))]
    _check_system_messages(turns)
    calls = _Calls(may_run_on=any(tool.get("type") == "wait_20261101" for tool in params.tools))
    for turn in turns:
        if turn[0].role == "assistant":
            calls.ask(turn)
        else:
            calls.answer(turn)
    calls.require_answered()
    last = turns[-1]
    if last[0].role == "assistant" and not (params.compaction or _is_paused(last, paused_at)):
        raise Rejected(
            "This model does not support assistant message prefill. The conversation must end with a user message."
        )


def _is_paused(turn: list[Block], paused_at: Container[bytes]) -> bool:
    return (
        turn[-1].type == "compaction"
        or turn[-1].canonical in paused_at
        or any(block.type in _SERVER_CALLS for block in turn)
    )


def _check_system_messages(turns: list[list[Block]]) -> None:
    roles = [None, *(turn[0].role for turn in turns)]
    for turn, (before, role) in zip(turns, pairwise(roles), strict=True):
        if role == "system" and before != "user":
            raise Rejected(f"messages.{turn[0].message}: a `system` message must follow a `user` message")
        if role == "user" and before == "system":
            raise Rejected(f"messages.{turn[0].message}: a `user` message cannot directly follow a `system` message")


class _Calls:
    """Follows each call from its `tool_use` to its last result."""

    def __init__(self, may_run_on: bool) -> None:
        self._may_run_on = may_run_on
        self._seen: set[str] = set()
        self._unanswered: dict[str, Block] = {}
        self._running: set[str] = set()
        self._on_server: dict[str, Block] = {}

    def ask(self, turn: list[Block]) -> None:
        for block in turn:
            if block.type in ("tool_use", "server_tool_use"):
                call_id = block.data["id"]
                if call_id in self._seen:
                    raise Rejected(f"{block.path}: `tool_use` ids must be unique")
                self._seen.add(call_id)
                (self._unanswered if block.type == "tool_use" else self._on_server)[call_id] = block
            elif "tool_use_id" in block.data:
                self._on_server.pop(str(block.data["tool_use_id"]), None)

    def answer(self, turn: list[Block]) -> None:
        answered: set[str] = set()
        for block in turn:
            if block.type == "tool_result":
                self._take_result(block, answered)
                continue
            self.require_answered()  # Results come first.
            for call_id, call in self._on_server.items():
                raise Rejected(
                    f"messages.{call.message}: `server_tool_use` with id `{call_id}` was found without its result, "
                    "so the next message may hold only `tool_result` blocks"
                )
        self.require_answered()
        self._on_server.clear()

    def require_answered(self) -> None:
        if self._unanswered:
            first = next(iter(self._unanswered.values()))
            raise Rejected(
                f"messages.{first.message}: `tool_use` ids were found without `tool_result` blocks immediately after: "
                f"{', '.join(self._unanswered)}. Each `tool_use` block must have a corresponding `tool_result` block "
                "in the next message."
            )

    def _take_result(self, result: Block, answered: set[str]) -> None:
        call_id = result.data["tool_use_id"]
        if call_id in answered:
            raise Rejected(
                f"{result.path}: each tool_use must have a single result. "
                f"Found multiple `tool_result` blocks with id: {call_id}"
            )
        answered.add(call_id)
        if self._unanswered.pop(call_id, None) is None and call_id not in self._running:
            raise Rejected(
                f"{result.path}: unexpected `tool_use_id` found in `tool_result` blocks: {call_id}. "
                "Each `tool_result` block must have a corresponding `tool_use` block in the previous message."
            )
        if result.data.get("status") != "running":
            self._running.discard(call_id)
        elif self._may_run_on:
            self._running.add(call_id)
        else:
            raise Rejected(f'{result.path}: `status: "running"` needs the `wait_20261101` tool')
