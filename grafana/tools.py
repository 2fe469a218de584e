"""Which tools are slow or failing, and what does running them side by side bring?"""

from grafana_foundation_sdk.models.dashboard import Dashboard

from grafana.panels import Panel, Sections, assemble, choice, graph, heat_map
from grafana.promql import AGENT, TOOL, mean, percentile, percentiles, rate, seen_rate

_WENT_WRONG = 'outcome=~"error|timeout|unknown"'


def board() -> Dashboard:
    latency = [
        graph("Latency", "How long calls ran on a tool worker.", "s", percentiles("tool_duration_seconds", TOOL)),
        graph(
            "Latency by tool",
            "The 95th percentile.",
            "s",
            {"{{tool}}": percentile(95, "tool_duration_seconds", TOOL, by="tool")},
        ),
    ]
    waits: list[Panel] = [
        heat_map("Latency heat map", "Calls per second, by how long they ran.", "s", "tool_duration_seconds", TOOL),
        graph(
            "Queue wait",
            "From dispatch until a worker took the call. If it rises, the pool needs more slots.",
            "s",
            percentiles("tool_queue_wait_seconds", TOOL),
        ),
    ]
    outcomes = [
        graph(
            "Calls",
            "Counted when all the calls of their reply have ended.",
            "ops",
            {"{{tool}}": seen_rate("calls_total", AGENT, TOOL, by="tool")},
            stacked=True,
        ),
        graph(
            "Errors",
            "Calls that did not succeed. An unknown outcome is a write that may or may not have happened.",
            "ops",
            {"{{tool}} {{outcome}}": seen_rate("calls_total", AGENT, TOOL, 'outcome!="ok"', by="tool, outcome")},
        ).no_value("none"),
        graph(
            "Error share",
            "Errors, timeouts and unknown outcomes, of the tool's calls.",
            "percentunit",
            {
                "{{tool}}": f"{rate('calls_total', AGENT, TOOL, _WENT_WRONG, by='tool')}"
                f" / ({rate('calls_total', AGENT, TOOL, by='tool')} > 0)"
            },
        ).max(1),
    ]
    batches = [
        graph(
            "Batch size",
            "The calls of one reply, where it has any.",
            "short",
            {"mean": mean("batch_size", AGENT), "p95": percentile(95, "batch_size", AGENT)},
        ),
        graph(
            "Time saved by starting mid-stream",
            "For each reply with calls: how much later its reads would have ended, had they waited for its end.",
            "s",
            {
                "{{agent}}": f"{rate('mid_stream_saved_seconds_total', AGENT, by='agent')}"
                f" / {rate('batch_size_count', AGENT, by='agent')}"
            },
        ),
    ]
    stops = [
        graph(
            "Sibling aborts",
            "Calls that were given up, by the tool whose failure or unknown outcome caused it.",
            "ops",
            {"{{tool}}": seen_rate("sibling_aborts_total", AGENT, TOOL, by="tool")},
        ).no_value("none"),
        graph(
            "Cancel latency",
            "From the cancel of a running turn to its result. It waits for calls that may not be interrupted.",
            "s",
            percentiles("cancel_latency_seconds", AGENT),
        ),
        graph(
            "Time to stop",
            "The 95th percentile of how long a tool went on after a cancel, an abort or its timeout. All agents.",
            "s",
            {"{{pool}}": percentile(95, "tool_stop_seconds", by="pool")},
        ),
    ]
    sections: Sections = {"Latency": [latency, waits], "Outcomes": [outcomes], "Batches and cancels": [batches, stops]}
    return assemble("tools", "Tools", sections, choice("agent", "turns_total"), choice("tool", "calls_total", AGENT))
