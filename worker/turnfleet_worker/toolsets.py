"""Agents with the tools that tool workers have published for their toolsets."""

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from turnfleet_broker.errors import ConfigError
from turnfleet_broker.runtime.toolsets import ToolLists
from turnfleet_broker.waiting import wait_at_most
from turnfleet_tools.definition import Tool
from turnfleet_tools.toolset import Toolset, decode_list
from turnfleet_worker.agent import Agent
from turnfleet_worker.prompt.commands import Command, Template

log = logging.getLogger("turnfleet")


async def follow(
    lists: ToolLists, agents: Sequence[Agent], adopt: Callable[[list[Agent]], None], seconds: float
) -> None:
    toolsets = {each.name: each for root in agents for _, agent in root.family() for each in agent.toolsets}
    known: dict[str, list[Tool]] = {}
    seen: dict[str, bytes] = {}
    changed = asyncio.Event()
    if not toolsets:
        await changed.wait()
    lists.on_change(lambda _: changed.set())
    while True:
        changed.clear()
        for name, digest in (await lists.digests()).items():
            if name in toolsets and seen.get(name) != digest:
                seen[name] = digest
                try:
                    tools = decode_list(await lists.get(name), toolsets[name].pool)
                    adopt([resolved(agent, {**known, name: tools}) for agent in agents])
                    known[name] = tools
                except (ConfigError, ValueError):
                    log.exception("a toolset's list cannot be used", extra={"toolset": name})
        await wait_at_most(changed, seconds)


def resolved(agent: Agent, known: Mapping[str, Sequence[Tool]]) -> Agent:
    tools: list[Tool | Toolset] = [each for each in agent.tools if isinstance(each, Tool) or each.name not in known]
    taken = {*agent.tool_names, *(each.name for each in tools), "read_result"}
    for tool in (tool for each in agent.toolsets for tool in known.get(each.name, ())):
        if tool.name not in taken:
            taken.add(tool.name)
            tools.append(tool)
    commands = [_within(each, taken) if isinstance(each, Command) else each for each in agent.commands]
    return replace(agent, tools=tools, commands=commands, subagents=[resolved(each, known) for each in agent.subagents])


def _within(command: Command, names: set[str]) -> Command:
    """A tool that a command names may be missing only because its server is down."""
    if not (isinstance(command.run, Template) and (wanted := command.run.expand.tools)):
        return command
    return replace(command, run=Template(replace(command.run.expand, tools=[each for each in wanted if each in names])))
