"""Microcompact: clears old results, and reads that were made again. The model can still read them."""

from turnfleet_broker.records import encode
from turnfleet_broker.transcript import tool_result
from turnfleet_worker.context import budget
from turnfleet_worker.context.items import Answer
from turnfleet_worker.context.outline import Outline
from turnfleet_worker.context.size import estimate

STAGE = "microcompact"
_WORTH_CLEARING = 40
"""Tokens, beyond those of the note that takes a result's place."""


def plan(outline: Outline, trigger: str) -> None:
    cleared: dict[int, str] = {}
    read_later: set[tuple[str, str]] = set()
    last_old = outline.old[-1].number if outline.old else 0
    for item in reversed(outline.items):
        for answer in reversed(item.answers):
            repeated = not answer.write and (answer.name, answer.input) in read_later
            if not answer.write and answer.outcome == "ok":
                read_later.add((answer.name, answer.input))
            due = item.accepted and (item.number <= last_old or repeated) and outline.tokens[item.number]
            if due and answer.edited_by in ("", budget.STAGE):
                note = _note(answer)
                freed = answer.tokens - estimate(tool_result(answer.use_id, answer.outcome, encode(note)))
                if freed > _WORTH_CLEARING:
                    cleared[answer.number] = note
                    outline.shrink(item, freed)
    outline.add(STAGE, trigger, results=cleared)


def _note(answer: Answer) -> str:
    outcome = f" For the record, {answer.verdict}." if answer.write else ""
    return f"[Cleared to save room; read_result has it under id {answer.number}.{outcome}]"
