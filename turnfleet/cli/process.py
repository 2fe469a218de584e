"""The life of a process that runs roles: start, serve, leave."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any

from turnfleet.cli.loading import load_app
from turnfleet.cli.options import RoleOptions
from turnfleet.cli.terminal import INTERRUPTED
from turnfleet_broker.namespace import Namespace
from turnfleet_broker.runtime.logs import configure_logs
from turnfleet_broker.tracing import export_if_asked

if TYPE_CHECKING:
    from turnfleet.app import App
    from turnfleet_broker.runtime.serve import Service

_EXIT_SECONDS = 2


def start(target: str, options: RoleOptions) -> "App":
    # Nothing is held yet. Without a handler, a container's first process would ignore the signal.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    configure_logs(options.log_level)
    app = load_app(target)
    export_if_asked()
    return app


def run(main: Coroutine[Any, Any, None]) -> None:
    try:
        from uvloop import new_event_loop
    except ImportError:
        from asyncio import new_event_loop  # type: ignore[assignment]
    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        try:
            runner.run(main)
        except KeyboardInterrupt:
            _leave_soon(INTERRUPTED)
            raise
        _leave_soon(0)


async def serve_roles(options: RoleOptions, *roles: "Service") -> None:
    """Until they have drained."""
    from turnfleet_broker.runtime.serve import serve

    # Before any log line, so that a Redis we cannot use is all that the process says.
    await (await Namespace.open(options.settings)).close()
    await serve(*roles, metrics_host=options.metrics_host, metrics_port=options.metrics_port)


def _leave_soon(status: int) -> None:
    """Python waits for every thread before it exits, and a tool's may never return."""
    sys.stdout.flush()
    timer = threading.Timer(_EXIT_SECONDS, os._exit, [status])
    timer.daemon = True
    timer.start()
