"""How do turns get in, and do their results get out?"""

from grafana_foundation_sdk.models.dashboard import Dashboard

from grafana.panels import assemble, graph
from grafana.promql import fleet_wide, percentile, rate, series, total


def board() -> Dashboard:
    gateway = [
        graph(
            "Requests",
            "By their status.",
            "reqps",
            {"{{status}}": rate("gateway_requests_total", by="status")},
            stacked=True,
        ),
        graph(
            "Time to answer",
            "The 95th percentile until the headers, with any wait that the caller asked for.",
            "s",
            {"{{operation}}": percentile(95, "gateway_request_seconds", by="operation")},
        ),
        graph("Event streams", "That are open.", "short", {"streams": total(series("gateway_streams"))}),
    ]
    relays = [
        graph(
            "Backlog",
            "Intake entries that are not turns yet, and webhooks that are not delivered yet.",
            "short",
            {"intake": fleet_wide("intake_backlog"), "webhooks": fleet_wide("webhook_backlog")},
        ),
        graph(
            "Oldest entry",
            "Of the intake, and of the webhooks that `turnfleet jobs` has yet to pick up.",
            "s",
            {"intake": fleet_wide("intake_oldest_seconds"), "webhooks": fleet_wide("webhook_oldest_seconds")},
        ),
        graph(
            "Intake and replies",
            "What is rejected or given up goes to the dead letters.",
            "ops",
            {
                "entries {{outcome}}": rate("intake_entries_total", by="outcome"),
                "replies {{outcome}}": rate("replies_total", by="outcome"),
            },
        ),
    ]
    jobs = [
        graph(
            "Webhook attempts",
            "By how they ended.",
            "ops",
            {"{{webhook}} {{outcome}}": rate("webhook_attempts_total", by="webhook, outcome")},
        ),
        graph(
            "Webhook latency",
            "The 95th percentile of an attempt.",
            "s",
            {"{{webhook}}": percentile(95, "webhook_seconds", by="webhook")},
        ),
        graph(
            "Schedules",
            "Runs that fired, or were missed.",
            "ops",
            {"{{schedule}} {{outcome}}": rate("schedule_runs_total", by="schedule, outcome")},
        ),
    ]
    sections = {"HTTP gateway": [gateway], "Intake and outboxes": [relays], "Jobs": [jobs]}
    return assemble("interfaces", "Gateway, intake and jobs", sections)
