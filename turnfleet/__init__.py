"""Claude agents as a durable service."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from turnfleet._public import *  # noqa: F403
else:  # loaded at first use, since the command line needs few of them and should start fast

    def __getattr__(name):
        public = importlib.import_module("turnfleet._public")
        if name not in (*public.__all__, "__all__"):
            raise AttributeError(f"module 'turnfleet' has no attribute {name!r}")
        return getattr(public, name)

    def __dir__():
        return __getattr__("__all__")
