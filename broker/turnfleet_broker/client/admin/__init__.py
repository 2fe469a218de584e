"""The operator's calls: `client.admin`."""

from turnfleet_broker.client.admin.admin import Admin
from turnfleet_broker.client.admin.reports import (
    Affected,
    Backlog,
    Checkup,
    Conversation,
    ConversationPage,
    DeadLetter,
    DeadLetterPage,
    FleetStatus,
    Hold,
    LogPage,
    RateLimit,
    Report,
    Server,
    Sighting,
    Worker,
)
from turnfleet_broker.client.admin.selection import Selection

__all__ = [
    "Admin",
    "Affected",
    "Backlog",
    "Checkup",
    "Conversation",
    "ConversationPage",
    "DeadLetter",
    "DeadLetterPage",
    "FleetStatus",
    "Hold",
    "LogPage",
    "RateLimit",
    "Report",
    "Selection",
    "Server",
    "Sighting",
    "Worker",
]
