"""Claude agents as a durable service."""

from turnfleet.app import App
from turnfleet_broker.client.client import Client
from turnfleet_broker.client.history import Page
from turnfleet_broker.client.turn import Turn
from turnfleet_broker.errors import (
    ConfigError,
    InvalidRequest,
    NotFound,
    Overloaded,
    TurnfleetError,
    Unavailable,
    UnknownAgent,
)
from turnfleet_broker.events import Event, Message
from turnfleet_broker.results import Result, Usage
from turnfleet_broker.settings import Settings
from turnfleet_tools.context import ToolContext, ToolError
from turnfleet_tools.definition import Tool, tool
from turnfleet_tools.results import Image
from turnfleet_worker.agent import Agent
from turnfleet_worker.model.governor import RateLimit
from turnfleet_worker.model.prices import Price
from turnfleet_worker.options import Compaction, Limits, ModelOptions, TenantLimits

__all__ = [
    "Agent",
    "App",
    "Client",
    "Compaction",
    "ConfigError",
    "Event",
    "Image",
    "InvalidRequest",
    "Limits",
    "Message",
    "ModelOptions",
    "NotFound",
    "Overloaded",
    "Page",
    "Price",
    "RateLimit",
    "Result",
    "Settings",
    "TenantLimits",
    "Tool",
    "ToolContext",
    "ToolError",
    "Turn",
    "TurnfleetError",
    "Unavailable",
    "UnknownAgent",
    "Usage",
    "tool",
]
