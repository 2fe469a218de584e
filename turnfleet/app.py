"""An app: the agents of one namespace, and the roles that run them."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from turnfleet_broker.errors import ConfigError
from turnfleet_broker.settings import Settings
from turnfleet_tools.definition import Tool
from turnfleet_worker.agent import Agent

if TYPE_CHECKING:  # imported late, so that a service that only sends turns loads neither
    from turnfleet_tools.worker import ToolWorker
    from turnfleet_worker.coordinator import Coordinator


class App:
    def __init__(self, agents: Iterable[Agent]) -> None:
        self.agents: dict[str, Agent] = {}
        self.tools: dict[str, Tool] = {}
        for agent in [agents] if isinstance(agents, Agent) else agents:
            if not isinstance(agent, Agent):
                raise ConfigError(f"an App takes a list of Agents, not of {type(agent).__name__}")
            if self.agents.setdefault(agent.name, agent) is not agent:
                raise ConfigError(f"two agents are named {agent.name!r}")
            for tool in agent.tools:
                if self.tools.setdefault(tool.name, tool) is not tool:
                    raise ConfigError(f"two different tools are named {tool.name!r}; rename one with @tool(name=...)")
        if not self.agents:
            raise ConfigError("an App needs at least one agent")
        self.pools = sorted({tool.pool for tool in self.tools.values()})

    def coordinator(
        self, settings: Settings, concurrency: int | None = None, api_url: str | None = None, api_key: str | None = None
    ) -> "Coordinator":
        from turnfleet_worker.coordinator import Coordinator
        from turnfleet_worker.model.api import Api

        return Coordinator(self.agents.values(), Api(api_url, api_key), settings, concurrency)

    def tool_worker(
        self, settings: Settings, pools: Iterable[str] | None = None, concurrency: int | None = None
    ) -> "ToolWorker":
        """For the given pools, or for all."""
        from turnfleet_tools.worker import ToolWorker

        wanted = set(pools or self.pools)
        if unknown := sorted(wanted.difference(self.pools)):
            raise ConfigError(f"no tool is in pool {unknown[0]!r}; the pools are: {', '.join(self.pools) or 'none'}")
        return ToolWorker([tool for tool in self.tools.values() if tool.pool in wanted], settings, concurrency)
