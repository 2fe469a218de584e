"""Keeps the whole fleet within each model's rate limits."""

from turnfleet_worker.model.governor.governor import Governor, Permit
from turnfleet_worker.model.governor.limits import RateLimit

__all__ = ["Governor", "Permit", "RateLimit"]
