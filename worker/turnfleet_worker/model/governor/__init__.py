"""Keeps the whole fleet within each model's rate limits."""

from importlib import import_module
from typing import TYPE_CHECKING

from turnfleet_worker.model.governor.limits import RateLimit

__all__ = ["Governor", "Permit", "RateLimit"]

if TYPE_CHECKING:
    from turnfleet_worker.model.governor.governor import Governor
    from turnfleet_worker.model.governor.permit import Permit
else:

    def __getattr__(name: str) -> object:
        """Loaded late, so that a service that only sends turns does not pay for them."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{name.lower()}"), name)
