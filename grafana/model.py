"""How fast and how dear is the model, and how full are its windows?"""

from grafana_foundation_sdk.models.dashboard import Dashboard

from grafana.panels import Panel, Sections, assemble, choice, figure, graph, heat_map
from grafana.promql import AGENT, fleet_wide, in_range, percentile, rate, seen_rate, series

_CACHE_READ, _PROMPT = 'kind="cache_read"', 'kind!="output"'
_FALLBACK, _RETRY = 'name="fallback"', 'name="retry"'
_BEFORE, _AFTER = 'when="before"', 'when="after"'
_ANSWERED = 'outcome="ok"'


def board() -> Dashboard:
    glance = [
        figure(
            "Cost", "In the range shown, where the price is known.", "currencyUSD", in_range("cost_usd_total", AGENT)
        ),
        figure(
            "Cost per turn",
            "In the range shown. A sub-agent's turn counts as one of its own.",
            "currencyUSD",
            f"{in_range('cost_usd_total', AGENT)} / {in_range('turns_total', AGENT)}",
        ).decimals(4),
        figure(
            "Models held",
            "Their turns wait until the key or the billing is fixed.",
            "short",
            f"sum({fleet_wide('model_held', by='model')})",
            red=1,
        ),
        figure(
            "Breaker trips",
            "Conversations whose summary failed three times in a row, in the range shown.",
            "short",
            f"round({in_range('compaction_breaker_trips_total', AGENT)})",
            red=1,
        ),
    ]
    speed = [
        graph(
            "Time to first token",
            "From the request, so without any wait for the rate limit.",
            "s",
            {
                "{{model}} p50": percentile(50, "model_first_token_seconds", AGENT, by="model"),
                "{{model}} p95": percentile(95, "model_first_token_seconds", AGENT, by="model"),
            },
        ),
        graph(
            "Whole replies",
            "The 95th percentile of the calls that were answered.",
            "s",
            {"{{model}}": percentile(95, "model_duration_seconds", AGENT, _ANSWERED, by="model")},
        ),
        graph(
            "Calls",
            "By how they ended.",
            "reqps",
            {"{{model}} {{outcome}}": seen_rate("model_calls_total", AGENT, by="model, outcome")},
            stacked=True,
        ),
    ]
    recoveries = [
        graph(
            "Retries and fallbacks",
            "A fallback moves the rest of a turn to the agent's other model.",
            "ops",
            {
                "retries": rate("transitions_total", AGENT, _RETRY),
                "fallbacks": rate("transitions_total", AGENT, _FALLBACK),
            },
        ),
        graph(
            "Other recoveries",
            "Such as continuations, takeovers and corrected output.",
            "ops",
            {"{{name}}": seen_rate("transitions_total", AGENT, 'name!~"retry|fallback"', by="name")},
        ).no_value("none"),
    ]
    limits = [
        graph(
            "Rate-limit headroom",
            "The share of each bucket that is left. Under a backlog it rests near 5%, or 25% for background work.",
            "percentunit",
            {"{{model}} {{limit}}": f"min by (model, limit) ({series('rate_limit_headroom')})"},
        ).max(1),
        graph(
            "Throttled steps",
            "Steps that wait for the rate limit. More coordinators do not help them.",
            "short",
            {"{{priority}}": fleet_wide("throttled_steps", by="priority")},
        ),
        graph(
            "Wait for the rate limit",
            "The 95th percentile of the steps that had to wait.",
            "s",
            {"{{model}} {{priority}}": percentile(95, "rate_limit_wait_seconds", by="model, priority")},
        ),
    ]
    spending = [
        graph(
            "Cost per hour",
            "Summaries and discarded attempts included.",
            "currencyUSD",
            {"{{agent}} {{model}}": f"3600 * {seen_rate('cost_usd_total', AGENT, by='agent, model')}"},
            stacked=True,
        ),
        graph("Tokens", "Per second.", "short", {"{{kind}}": rate("tokens_total", AGENT, by="kind")}, stacked=True),
        graph(
            "Cache share",
            "Of the prompts' tokens, those read from the cache. A fall means that a prefix keeps changing.",
            "percentunit",
            {
                "{{agent}}": f"{rate('tokens_total', AGENT, _CACHE_READ, by='agent')}"
                f" / {rate('tokens_total', AGENT, _PROMPT, by='agent')}"
            },
        ).max(1),
    ]
    compaction = [
        graph(
            "Compactions by stage",
            "Each edit of the history costs the prompt cache, apart from the result budget's.",
            "ops",
            {"{{stage}} {{outcome}}": seen_rate("compactions_total", AGENT, by="stage, outcome")},
            stacked=True,
        ).no_value("none"),
        graph(
            "Tokens freed",
            "Per second, by the stage that freed them.",
            "short",
            {
                "{{stage}}": f"{seen_rate('compaction_tokens_total', AGENT, _BEFORE, by='stage')}"
                f" - {rate('compaction_tokens_total', AGENT, _AFTER, by='stage')}"
            },
            stacked=True,
        ).no_value("none"),
    ]
    windows: list[Panel] = [
        heat_map(
            "Window fill",
            "Steps per second, by the share of the window used.",
            "percentunit",
            "window_fill_ratio",
            AGENT,
        ),
        graph(
            "Time for a summary",
            "The 95th percentile. Only a full one holds its turn up.",
            "s",
            {"{{kind}}": percentile(95, "summary_duration_seconds", AGENT, by="kind")},
        ),
    ]
    sections: Sections = {
        "At a glance": [glance],
        "Model": [speed, recoveries],
        "Rate limits, of all agents": [limits],
        "Cost": [spending],
        "Context": [compaction, windows],
    }
    return assemble("model", "Model and context", sections, choice("agent", "turns_total"))
