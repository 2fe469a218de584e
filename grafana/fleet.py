"""Is work getting done, and is there room for more?"""

from grafana_foundation_sdk.models.dashboard import Dashboard

from grafana.panels import Sections, assemble, choice, figure, graph
from grafana.promql import AGENT, fleet_wide, in_range, percentiles, rate, seen_rate, series, total

_NOT_BACKGROUND = 'stream!="turns:background"'
_FAILED = 'status="failed"'
_MEMORY = fleet_wide("redis_memory_bytes", by="server")
_MEMORY_LIMIT = fleet_wide("redis_memory_limit_bytes", by="server")
_GROWTH = f"clamp_min(deriv({_MEMORY}[$__range:$__interval]), 0.001)"


def board() -> Dashboard:
    glance = [
        figure("Turns", "That ended in the range shown.", "short", f"round({in_range('turns_total', AGENT)})"),
        figure(
            "Failed",
            "Their share of the turns in the range shown.",
            "percentunit",
            f"{in_range('turns_total', AGENT, _FAILED)} / {in_range('turns_total', AGENT)}",
            orange=0.01,
            red=0.05,
        ),
        figure(
            "Oldest wait",
            "Of interactive turns and of calls, for a slot. All agents.",
            "s",
            fleet_wide("oldest_wait_seconds", _NOT_BACKGROUND),
            orange=5,
            red=60,
        ),
        figure(
            "Parked",
            "Conversations in a turn that hold no slot: they wait for a person, a slow tool or a gate. All agents.",
            "short",
            fleet_wide("conversations", 'state="waiting"'),
        ),
        figure("Dead letters", "See `turnfleet dead list`.", "short", fleet_wide("dead_letters"), orange=1),
        figure(
            "Days until Redis is full",
            "If it keeps growing as in the range shown. 365 stands for a year or more.",
            "none",
            f"clamp(min(({_MEMORY_LIMIT} - {_MEMORY}) / {_GROWTH}) / 86400, 0, 365)",
            orange=7,
            green=30,
        ).decimals(0),
    ]
    turns = [
        graph("Turns", "That end, by agent.", "ops", {"{{agent}}": seen_rate("turns_total", AGENT, by="agent")}, True),
        graph(
            "Outcomes",
            "Cancelled includes those withdrawn before their start.",
            "ops",
            {"{{status}}": rate("turns_total", AGENT, by="status")},
            stacked=True,
        ),
        graph(
            "Turn duration",
            "From start to result, with any wait for a person.",
            "s",
            percentiles("turn_duration_seconds", AGENT),
        ),
    ]
    queues = [
        graph(
            "Backlog", "Work that waits for a slot.", "short", {"{{stream}}": fleet_wide("backlog", by="stream")}, True
        ),
        graph("Oldest wait", "For a slot.", "s", {"{{stream}}": fleet_wide("oldest_wait_seconds", by="stream")}),
        graph(
            "Queued turns",
            "Also those behind another turn of their conversation, or at a gate. `max_queued` bounds them.",
            "short",
            {"{{priority}}": fleet_wide("queued_turns", by="priority")},
        ),
    ]
    conversations = [
        graph(
            "Open conversations",
            "Waiting ones are parked in a turn. Paused ones wait for `turnfleet resume`.",
            "short",
            {"{{state}}": fleet_wide("conversations", 'state!~"idle|failed"', by="state")},
            stacked=True,
        ),
        graph(
            "Conversations at rest",
            "Failed ones are those whose last turn failed; see `turnfleet retry`.",
            "short",
            {"{{state}}": fleet_wide("conversations", 'state=~"idle|failed"', by="state")},
        ),
        graph(
            "Redis memory",
            "At the limit, sends are refused. Without `maxmemory` it is the machine's memory.",
            "bytes",
            {"{{server}}": _MEMORY, "{{server}} limit": _MEMORY_LIMIT},
        ),
    ]
    capacity = [
        graph(
            "Slots in use",
            "Their share of all that the role's processes have.",
            "percentunit",
            {"{{role}}": f"{total(series('slots_used'), 'role')} / {total(series('slots'), 'role')}"},
        ).max(1),
        graph(
            "Load",
            "What scalers act on: running and queued work, less what waits for the model.",
            "short",
            {"{{role}} {{pool}}": fleet_wide("load", by="role, pool")},
        ),
        graph("Running", "Work that has a slot.", "short", {"{{stream}}": fleet_wide("running", by="stream")}, True),
    ]
    processes = [
        graph("Processes", "That are scraped.", "short", {"{{role}}": f"count by (role) ({series('slots')})"}),
        graph(
            "Takeovers",
            "Work taken from a worker that went silent for a lease. A clean shutdown causes none.",
            "ops",
            {"{{stream}}": rate("takeovers_total", by="stream")},
        ),
        graph(
            "Hook failures",
            "Hooks and policies that raised or hung. A guard that fails lets nothing pass.",
            "ops",
            {"{{hook}}": seen_rate("hook_failures_total", AGENT, by="hook")},
        ).no_value("none"),
    ]
    sections: Sections = {
        "At a glance": [glance],
        "Turns": [turns],
        "Queues and storage, of all agents": [queues, conversations],
        "Workers": [capacity, processes],
    }
    return assemble("fleet", "Fleet", sections, choice("agent", "turns_total"))
