"""A turn's events, as a person reads them."""

import json
import shutil
from typing import Any

import click

from turnfleet.cli.approving import input_lines
from turnfleet.cli.terminal import one_line, printable
from turnfleet_broker.events import ApprovalRequestedEvent, Event, ToolResultEvent
from turnfleet_broker.keys import DELEGATE
from turnfleet_broker.results import Result

ROUTINE = ("context", "queued")
"""How full the window is matters only once it is `context_low`, and a place in the queue only if the wait is long."""


class TurnView:
    """Replies go to stdout. Tools, status and a bad ending are remarks, a line each.

    Args:
        label: Opens each reply.
        live: Show text as it comes. Otherwise a reply waits until it is stored, and so is never taken back.
        remarks_to_stderr: Leave stdout to the replies.
    """

    def __init__(self, label: str = "", *, live: bool = True, remarks_to_stderr: bool = False) -> None:
        self._label, self._live, self._remarks_to_stderr = label, live, remarks_to_stderr
        self._reply: list[str] = []
        self._held_remarks: list[str] = []
        self._by_person = False
        self._names: dict[str, str] = {}
        """By call: the sub-agent that it has started, or the tool that wants approval."""

    def show(self, event: Event) -> None:
        match event.type:
            case "turn_started" if event.input.author:
                self._by_person = True
                click.echo(speaker(event.input.author) + printable(event.input.text))
            case "text":
                self._add_text(printable(event.text))
            case "message":
                self._end_reply()
            case "discard":
                self._discard()
            case "tool_started":
                if event.name == DELEGATE:
                    self._names[event.call_id] = str(event.input.get("agent", DELEGATE))
                self._remark(call_line(event.name, event.input), "cyan")
            case "tool_progress":
                self._remark(f"· {self._names.get(event.call_id, event.name)}: {event.text}")
            case "tool_result":
                self._remark(outcome_line(event), "red" if event.is_error else "green")
            case "approval_requested":
                self._request(event)
            case "status" if event.call_id in self._names:
                self._remark(f"· {self._names[event.call_id]}: {event.message}", "yellow", whole=True)
            case "status" if event.code not in ROUTINE:
                self._remark(f"· {event.message}", "yellow", whole=True)
            case "compacted":
                self._remark(
                    f"· compacted from {event.tokens_before:,} to {event.tokens_after:,} tokens ({event.stage})"
                )
            case "result":
                self._end_reply()
                self._ending(event.result)

    def _add_text(self, text: str) -> None:
        if not text:
            return
        if self._live:
            click.echo(text if self._reply else self._label + text, nl=False)
        self._reply.append(text)

    def _end_reply(self) -> None:
        if text := "".join(self._reply):
            click.echo("" if self._live else self._label + text, nl=not text.endswith("\n"))
        self._reply.clear()
        for line in self._held_remarks:
            click.echo(line, err=self._remarks_to_stderr)
        self._held_remarks.clear()

    def _discard(self) -> None:
        if self._live and self._reply:
            self._remark("· the unfinished reply above was taken back", "yellow")
        else:
            self._reply.clear()
        self._end_reply()

    def _request(self, event: ApprovalRequestedEvent) -> None:
        self._end_reply()
        self._names[event.call_id] = event.name
        delegation, nested, _ = event.call_id.partition("/")
        whose = f", for the sub-agent {self._names.get(delegation, delegation)}," if nested else ""
        self._remark(f"? {event.name}{whose} waits for approval: {event.reason}", "yellow", whole=True)
        for line in input_lines(event.input):
            click.echo(f"      {line}", err=self._remarks_to_stderr)

    def _ending(self, result: Result) -> None:
        for call in result.unknown_calls:
            self._remark(f"! {call.name} had started, and may still happen", "yellow")
        if result.status != "completed":
            self._remark(f"! {result.status.replace('_', ' ')}: {result.reason}", "red", whole=True)
        elif result.reason == "handed_over" and not self._by_person:
            self._remark("· a person has this conversation, so the agent stays silent", "yellow", whole=True)

    def _remark(self, text: str, colour: str | None = None, *, whole: bool = False) -> None:
        """Calls start while a reply streams. Their lines wait for its end, rather than cut a sentence in two."""
        width = None if whole else max(40, shutil.get_terminal_size((120, 0)).columns - 3)
        self._held_remarks.append(click.style(f"  {one_line(text, width)}", fg=colour, dim=not colour))
        if not self._reply:
            self._end_reply()


def speaker(name: str) -> str:
    return click.style(f"{one_line(name)}> ", bold=True)


def call_line(name: str, input: dict[str, Any]) -> str:
    return f"→ {name}({arguments(input)})"


def arguments(input: dict[str, Any]) -> str:
    return ", ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in input.items())


def outcome_line(event: ToolResultEvent) -> str:
    content = event.content
    text = content if isinstance(content, str) else " ".join(b.get("text", f"[{b['type']}]") for b in content)
    return f"{'✗' if event.is_error else '✓'} {event.name}{' (late)' if event.late else ''}: {text}"
