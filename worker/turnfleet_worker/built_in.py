"""The tools that turnfleet itself offers, besides `read_result`."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

from msgspec import Meta

from turnfleet_broker.keys import DELEGATE
from turnfleet_broker.records import encode
from turnfleet_tools.context import ToolError
from turnfleet_tools.definition import Tool, tool
from turnfleet_worker.context.reading import COORDINATOR_POOL
from turnfleet_worker.prompt.skills import Skill

READ_SKILL = "read_skill"
SUBAGENT_POOL = "turnfleet-subagents"


def skill_heading(name: str) -> str:
    return f"[The skill {name}:]"


def skill_text(skill: Skill) -> str:
    files = f"\n\nIts further files, for read_skill: {', '.join(skill.files)}" if skill.files else ""
    return f"{skill_heading(skill.name)}\n{skill.body}{files}"


def skill_reader(skills: Sequence[Skill]) -> Tool:
    by_name = {skill.name: skill for skill in skills}

    def read_skill(name: str, file: str = "") -> bytes:
        """Load one of the skills that the system prompt lists, or one of that skill's further files."""
        if (skill := by_name.get(name)) is None:
            raise ToolError(f"There is no such skill. There are: {', '.join(by_name)}")
        if file and (text := skill.files.get(file.removeprefix("./"))) is None:
            raise ToolError(f"The skill has no such file. It has: {', '.join(skill.files) or 'none'}")
        return encode((text if text and text.strip() else "(empty)") if file else skill_text(skill))

    return tool(read_skill, read_only=True, pool=COORDINATOR_POOL)


def delegator(descriptions: Mapping[str, str]) -> Tool:
    """It is never run: the call starts a conversation, and that conversation's result ends it."""

    def delegate(agent: str, prompt: Annotated[str, Meta(pattern=r"\S")]) -> None: ...

    delegate.__annotations__["agent"] = Literal[tuple(descriptions)]
    listing = "\n".join(f"- {name}: {text}" if text else f"- {name}" for name, text in descriptions.items())
    description = (
        "Have a sub-agent do a task, and get its answer. It sees only your prompt, so say all that it needs. "
        f"Calls in one reply run in parallel. The sub-agents:\n{listing}"
    )
    return tool(delegate, name=DELEGATE, description=description, concurrency_safe=True, pool=SUBAGENT_POOL)
