"""For each kind of callback: what it is given, and what follows from its answer."""

from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import msgspec

from turnfleet_broker import records
from turnfleet_broker.events import Message
from turnfleet_broker.records import Answered, Record
from turnfleet_broker.transcript import Block, blocks_of, read_block, result_content
from turnfleet_tools.schema import InvalidInput
from turnfleet_worker.driver import Driver
from turnfleet_worker.loop.rules import limits
from turnfleet_worker.loop.rules.rejection import set_aside
from turnfleet_worker.loop.rules.reminders import memory_heading
from turnfleet_worker.policy import ToolCall, ToolOutput
from turnfleet_worker.prompt.commands import Expand, Say


class Question(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    follows: Callable[[Answered, Any], list[Record]] = lambda answer, value: []
    """Gets the answer as it is logged, and as it was returned."""
    may_change: bool = True


def _noted(answer: Answered, value: object = None) -> list[Record]:
    return [records.Note(answer.text)] if answer.text and answer.verdict == "allow" else []


def _tool_call(driver: Driver, call_id: str, use: Block) -> ToolCall:
    try:
        tool = driver.agent.tools_by_name[use.name]
        arguments = tool.parse(bytes(use.input))
        return ToolCall(call_id, use.name, arguments, tool.traits(arguments).read_only)
    except (KeyError, InvalidInput):  # a result may outlast its tool
        return ToolCall(call_id, use.name, msgspec.json.decode(use.input), False)


def _can_use_tool(driver: Driver, subject: str) -> Question:
    use, policy = driver.state.calls.by_id[subject].use, driver.agent.permissions.can_use_tool
    assert use and policy
    # It may be asked more than once about a call, so it only looks.
    return Question(policy, (_tool_call(driver, subject, use),), may_change=False)


def _before_tool(driver: Driver, subject: str) -> Question:
    use = driver.state.calls.by_id[subject].final_use
    return Question(_hook(driver, "before_tool"), (_tool_call(driver, subject, use),))


_SPLIT: WeakKeyDictionary[Driver, tuple[bytes, list[msgspec.Raw]]] = WeakKeyDictionary()


def _results(driver: Driver, message: bytes) -> list[msgspec.Raw]:
    """Split once for all of a round's results, and not once for each."""
    if driver not in _SPLIT or _SPLIT[driver][0] is not message:
        _SPLIT[driver] = message, blocks_of(message)
    return _SPLIT[driver][1]


def _after_tool(driver: Driver, subject: str) -> Question:
    number = int(subject)
    item, position = next(
        (item, position)
        for item in driver.state.history.unaccepted()
        for position, each in enumerate(item.answers)
        if each.number == number
    )
    result = item.answers[position]
    call = next((each for each in driver.state.calls.in_order if each.use and each.use.id == result.use_id), None)
    use = (
        call.final_use
        if call
        else next(each for each in map(read_block, blocks_of(item.reply)) if each.id == result.use_id)
    )
    output = ToolOutput(result.outcome, msgspec.json.decode(result_content(_results(driver, item.user)[position])))

    def follows(answer: Answered, value: object) -> list[Record]:
        text = (
            f"[The result is withheld, as {answer.text}; {result.verdict}.]"
            if answer.verdict == "failed"
            else answer.text
        )
        return [records.Edited("hook", results={result.number: text})] if text else []

    return Question(_hook(driver, "after_tool"), (_tool_call(driver, call.id if call else "", use), output), follows)


def _input_submitted(driver: Driver, subject: str) -> Question:
    turn = driver.state.turn
    item = next(each for each in driver.state.history.unaccepted() if each.number == int(subject))

    def follows(answer: Answered, value: object) -> list[Record]:
        if answer.verdict == "allow":
            return _noted(answer)
        edit = set_aside([item], "it was not allowed")
        if item.number < turn.number:  # of a turn that ended before the hook had seen it
            return [edit]
        return [edit, records.Stop(turn.id, "refused" if answer.verdict == "deny" else "failed", answer.text)]

    message = Message(turn.id, "user", msgspec.json.decode(item.user)["content"])
    return Question(_hook(driver, "input_submitted"), (message,), follows)


def _stop(driver: Driver, subject: str) -> Question:
    may_go_on = limits.enforce(driver.state, driver.agent) is None

    def follows(answer: Answered, value: object) -> list[Record]:
        notice = records.Notice("stop_hook", "The answer was sent back for more work.")
        noted = _noted(answer)
        # At a limit the turn ends there, and the note must not be left for the next.
        return [records.Transition("stop_hook"), notice, *noted * may_go_on] if noted else []

    return Question(_hook(driver, "stop"), (driver.state.step.text,), follows)


def _command(driver: Driver, subject: str) -> Question:
    turn = driver.state.turn.id

    def follows(answer: Answered, value: str | Say | Expand | None) -> list[Record]:
        if answer.verdict == "failed":
            return [records.Commanded(subject), records.Stop(turn, "failed", answer.text)]
        if isinstance(value, Expand):
            tools = None if value.tools is None else tuple(value.tools)
            model, effort, then = value.model or "", value.effort or "", value.then or ""
            return [records.Commanded(subject, value.prompt, model=model, effort=effort, tools=tools, then=then)]
        if isinstance(value, Say):
            return [records.Commanded(subject, answer=value.text, then=value.then or "")]
        return [records.Commanded(subject, answer=answer.text)]

    command = driver.agent.commands_by_name[subject]
    assert command
    return Question(command.run, (driver.state.command.arguments,), follows)


def _section(driver: Driver, name: str) -> Question:
    turn = driver.state.turn.id

    def follows(answer: Answered, value: object) -> list[Record]:
        """The model must not go on without what it was meant to know."""
        return [records.Stop(turn, "failed", answer.text)] * (answer.verdict == "failed")

    return Question(getattr(driver.agent.prompt, name), (), follows)


def _memory(driver: Driver, subject: str) -> Question:
    files, memory = driver.agent.prompt.memory_files, driver.state.reminders
    touched, given = list(memory.touched), set(memory.memory_given)
    assert files

    def read(ctx: object) -> dict[str, str]:
        return {name: text for path in touched for name, text in files.nested(path) if name not in given}

    def follows(answer: Answered, found: dict[str, str] | None) -> list[Record]:
        return [records.Note(f"{memory_heading(name)}\n{text}", name) for name, text in (found or {}).items()]

    return Question(read, (), follows)


def _hook(driver: Driver, name: str) -> Callable[..., Any]:
    hook: Callable[..., Any] = getattr(driver.agent.hooks, name)
    return hook


QUESTIONS: dict[str, Callable[[Driver, str], Question]] = {
    "can_use_tool": _can_use_tool,
    "before_tool": _before_tool,
    "after_tool": _after_tool,
    "input_submitted": _input_submitted,
    "stop": _stop,
    "command": _command,
    "memory": _memory,
    "system_context": lambda driver, _: _section(driver, "system_context"),
    "user_context": lambda driver, _: _section(driver, "user_context"),
    "before_compaction": lambda driver, _: Question(_hook(driver, "before_compaction"), ()),
    "after_compaction": lambda driver, _: Question(_hook(driver, "after_compaction"), (), _noted),
    "turn_ended": lambda driver, _: Question(_hook(driver, "turn_ended"), (driver.state.hooks.concluded,)),
    "idle": lambda driver, _: Question(_hook(driver, "idle"), ()),
}
