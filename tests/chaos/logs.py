"""The logs of a run: one for each start of each worker, and one for the callers."""

import json
import logging

from turnfleet_broker.runtime.logs import JsonFormatter

CALLERS = "callers.log"


def capture_callers(folder):
    handler = logging.FileHandler(folder / CALLERS)
    handler.setFormatter(JsonFormatter())
    logging.getLogger().addHandler(handler)


def consumer_in(log):
    """The name that a worker took when it started, or None if it has not come that far."""
    started = (line for line in log.read_text().splitlines(True) if '"message":"started"' in line and "\n" in line)
    return next((json.loads(line)["worker"] for line in started), None)


def errors(folder):
    """Faults are to be expected, so none of them is a reason for an error or a traceback."""
    for log in sorted(folder.glob("*.log")):
        if log.name == CALLERS or consumer_in(log):
            for line in log.read_text().splitlines():
                if '"level":"error"' in line or line.startswith("Traceback"):
                    yield f"{log.name}: {line}"
