"""An app: the agents of one namespace, and the roles that run them."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, TypeVar

from turnfleet.jobs import Schedule, Webhook
from turnfleet_broker.errors import ConfigError
from turnfleet_broker.settings import Settings
from turnfleet_tools.declared import CALLER_POOL
from turnfleet_tools.definition import Tool
from turnfleet_tools.toolset import Toolset
from turnfleet_worker.agent import Agent
from turnfleet_worker.model.governor import RateLimit
from turnfleet_worker.model.prices import PRICES, Price, rated_as
from turnfleet_worker.options import TenantLimits

if TYPE_CHECKING:  # imported late, so that a service that only sends turns loads none of them
    from turnfleet.jobs.role import Jobs
    from turnfleet_tools.worker import ToolWorker
    from turnfleet_worker.coordinator import Coordinator

T = TypeVar("T")
J = TypeVar("J", Schedule, Webhook)


class App:
    def __init__(
        self,
        agents: Iterable[Agent],
        *,
        prices: Mapping[str, Price] | None = None,
        rate_limits: Mapping[str, RateLimit] | None = None,
        tenant_limits: TenantLimits | Callable[[str], TenantLimits | None] | None = None,
        schedules: Iterable[Schedule] = (),
        webhooks: Iterable[Webhook] = (),
    ) -> None:
        """
        Args:
            prices: By model. They add to the built-in ones, or replace them.
            rate_limits: By model, where the fleet is to use less than the API allows.
            tenant_limits: The same for each tenant, or a quick function from a tenant to its own.
            schedules: Turns that `turnfleet jobs` sends at set times.
            webhooks: Endpoints that it tells of results and approval requests.
        """
        self._prices = PRICES | _checked("prices", prices, Price)
        self._rate_limits = _checked("rate_limits", rate_limits, RateLimit)
        self._tenant_limits = (lambda _: tenant_limits) if isinstance(tenant_limits, TenantLimits) else tenant_limits
        if self._tenant_limits and not callable(self._tenant_limits):
            raise ConfigError("tenant_limits must be a TenantLimits, or a function that returns one")
        caps_spend = tenant_limits.spend_usd if isinstance(tenant_limits, TenantLimits) else tenant_limits
        self.agents: dict[str, Agent] = {}
        self.tools: dict[str, Tool | Toolset] = {}
        """What tool workers run."""
        for agent in [agents] if isinstance(agents, Agent) else agents:
            if not isinstance(agent, Agent):
                raise ConfigError(f"an App takes a list of Agents, not of {type(agent).__name__}")
            if self.agents.setdefault(agent.name, agent) is not agent:
                raise ConfigError(f"two agents are named {agent.name!r}")
            self._add(agent, bool(caps_spend))
        if not self.agents:
            raise ConfigError("an App needs at least one agent")
        self.pools = sorted({tool.pool for tool in self.tools.values()})
        self.schedules, self.webhooks = _named("schedules", schedules, Schedule), _named("webhooks", webhooks, Webhook)
        for schedule in self.schedules:
            if schedule.agent not in self.agents:
                raise ConfigError(f"schedule {schedule.name!r}: the app has no agent {schedule.agent!r}")

    def coordinator(
        self, settings: Settings, concurrency: int | None = None, api_url: str | None = None, api_key: str | None = None
    ) -> "Coordinator":
        from turnfleet_worker.coordinator import Coordinator
        from turnfleet_worker.model.api import Api

        policies = self._prices, self._rate_limits, self._tenant_limits
        events = frozenset(kind for webhook in self.webhooks for kind in webhook.events)
        return Coordinator(self.agents.values(), Api(api_url, api_key), settings, concurrency, *policies, events)

    def tool_worker(
        self, settings: Settings, pools: Iterable[str] | None = None, concurrency: int | None = None
    ) -> "ToolWorker":
        """For the given pools, or for all."""
        from turnfleet_tools.worker import ToolWorker

        wanted = set(pools or self.pools)
        if unknown := sorted(wanted.difference(self.pools)):
            raise ConfigError(f"no tool is in pool {unknown[0]!r}; the pools are: {', '.join(self.pools) or 'none'}")
        return ToolWorker([tool for tool in self.tools.values() if tool.pool in wanted], settings, concurrency)

    def jobs(self, settings: Settings, concurrency: int | None = None, redis_url: str | None = None) -> "Jobs":
        from turnfleet.jobs.role import Jobs

        return Jobs(self.schedules, self.webhooks, settings, concurrency, redis_url)

    def _add(self, agent: Agent, cost_limited: bool) -> None:
        if cost_limited := cost_limited or bool(agent.max_cost_usd or agent.limits.conversation_cost_usd):
            self._check_priced(agent)
        for tool in agent.tools:
            if tool.pool != CALLER_POOL and self.tools.setdefault(tool.name, tool) is not tool:
                raise ConfigError(f"two different tools are named {tool.name!r}; rename one with @tool(name=...)")
        for child in agent.subagents:
            self._add(child, cost_limited)

    def _check_priced(self, agent: Agent) -> None:
        advisors = {tool["model"] for tool in agent.definitions if "model" in tool}
        advisors |= {agent.options.batch_summary_model or agent.model}
        if unpriced := sorted(
            {*agent.models, agent.compaction.model, *advisors, rated_as(agent.model, agent.options.fast)}
            - self._prices.keys()
        ):
            raise ConfigError(
                f"agent {agent.name!r} is under a cost limit, but the price of {unpriced[0]!r} is not known; "
                "give it in App(prices=...)"
            )


def _checked(name: str, by_model: Mapping[str, T] | None, kind: type[T]) -> dict[str, T]:
    if not isinstance(by_model or {}, Mapping) or not all(isinstance(each, kind) for each in (by_model or {}).values()):
        raise ConfigError(f"{name} must map each model's id to a {kind.__name__}")
    return dict(by_model or {})


def _named(what: str, given: Iterable[J], kind: type[J]) -> list[J]:
    by_name: dict[str, J] = {}
    for each in given if isinstance(given, Iterable) else [given]:
        if not isinstance(each, kind):
            raise ConfigError(f"{what} must be a list of {kind.__name__}s, not of {type(each).__name__}")
        if by_name.setdefault(each.name, each) is not each:
            raise ConfigError(f"two {what} are named {each.name!r}")
    return list(by_name.values())
