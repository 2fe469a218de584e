"""Schedules, webhooks and arq functions as tools. arq is the extra `jobs`, and is imported only where it is used."""

from turnfleet.jobs.schedule import Schedule
from turnfleet.jobs.tools import arq_tool
from turnfleet.jobs.webhook import Webhook

__all__ = ["Schedule", "Webhook", "arq_tool"]
