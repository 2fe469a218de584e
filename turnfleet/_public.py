"""The names that users import from `turnfleet`."""

from turnfleet.app import App
from turnfleet.jobs import Schedule, Webhook, arq_tool
from turnfleet_broker.attachments import Attachment
from turnfleet_broker.client.admin import Selection
from turnfleet_broker.client.approvals import Approval
from turnfleet_broker.client.client import Client
from turnfleet_broker.client.history import Page
from turnfleet_broker.client.sync import SyncClient, SyncTurn
from turnfleet_broker.client.turn import Turn
from turnfleet_broker.errors import (
    ConfigError,
    Conflict,
    InvalidRequest,
    NotFound,
    Overloaded,
    TooLarge,
    TurnfleetError,
    Unavailable,
    UnknownAgent,
)
from turnfleet_broker.events import Event, Message
from turnfleet_broker.results import Result, Usage
from turnfleet_broker.settings import Settings
from turnfleet_tools.context import OutcomeUnknown, ToolContext, ToolError
from turnfleet_tools.declared import caller_tool
from turnfleet_tools.definition import Tool, tool
from turnfleet_tools.mcp import McpServer, mcp_servers
from turnfleet_tools.resources import resource
from turnfleet_tools.results import Image
from turnfleet_tools.workspace import Sandbox, workspace_tools
from turnfleet_worker.agent import Agent
from turnfleet_worker.model.governor import RateLimit
from turnfleet_worker.model.prices import Price
from turnfleet_worker.options import Compaction, Limits, ModelOptions, TenantLimits
from turnfleet_worker.policy import Allow, Ask, Deny, Hooks, Permissions, ToolCall, ToolOutput
from turnfleet_worker.prompt.assembly import Prompt
from turnfleet_worker.prompt.commands import Command, Expand, Say, command
from turnfleet_worker.prompt.plugins import Plugin
from turnfleet_worker.prompt.skills import Skill

__all__ = [
    "Agent",
    "Allow",
    "App",
    "Approval",
    "Ask",
    "Attachment",
    "Client",
    "Command",
    "Compaction",
    "ConfigError",
    "Conflict",
    "Deny",
    "Event",
    "Expand",
    "Hooks",
    "Image",
    "InvalidRequest",
    "Limits",
    "McpServer",
    "Message",
    "ModelOptions",
    "NotFound",
    "OutcomeUnknown",
    "Overloaded",
    "Page",
    "Permissions",
    "Plugin",
    "Price",
    "Prompt",
    "RateLimit",
    "Result",
    "Sandbox",
    "Say",
    "Schedule",
    "Selection",
    "Settings",
    "Skill",
    "SyncClient",
    "SyncTurn",
    "TenantLimits",
    "TooLarge",
    "Tool",
    "ToolCall",
    "ToolContext",
    "ToolError",
    "ToolOutput",
    "Turn",
    "TurnfleetError",
    "Unavailable",
    "UnknownAgent",
    "Usage",
    "Webhook",
    "arq_tool",
    "caller_tool",
    "command",
    "mcp_servers",
    "resource",
    "tool",
    "workspace_tools",
]
