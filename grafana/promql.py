"""The shapes that the panels' queries take. Metrics are named without their prefix."""

AGENT = 'agent=~"$agent"'
TOOL = 'tool=~"$tool"'


def series(metric: str, *matchers: str) -> str:
    return "turnfleet_{}{{{}}}".format(metric, ", ".join(('namespace="$namespace"', *matchers)))


def total(expression: str, by: str = "") -> str:
    return f"sum by ({by}) ({expression})" if by else f"sum({expression})"


def fleet_wide(metric: str, *matchers: str, by: str = "") -> str:
    """Many processes report the same figure, so a sum would multiply it."""
    return f"max by ({by}) ({series(metric, *matchers)})" if by else f"max({series(metric, *matchers)})"


def rate(metric: str, *matchers: str, by: str = "") -> str:
    return total(f"rate({series(metric, *matchers)}[$__rate_interval])", by)


def seen_rate(metric: str, *matchers: str, by: str) -> str:
    """Counters exist at zero. This leaves out the lines that stay there for the whole of the range shown."""
    seen = total(f"increase({series(metric, *matchers)}[$__range] @ end())", by)
    return f"({rate(metric, *matchers, by=by)} and {seen} > 0)"


def in_range(metric: str, *matchers: str) -> str:
    return total(f"increase({series(metric, *matchers)}[$__range])")


def mean(histogram: str, *matchers: str, by: str = "") -> str:
    return f"{rate(f'{histogram}_sum', *matchers, by=by)} / {rate(f'{histogram}_count', *matchers, by=by)}"


def percentile(percent: int, histogram: str, *matchers: str, by: str = "") -> str:
    buckets = rate(f"{histogram}_bucket", *matchers, by=f"le, {by}" if by else "le")
    return f"histogram_quantile({percent / 100}, {buckets})"


def percentiles(histogram: str, *matchers: str) -> dict[str, str]:
    return {f"p{percent}": percentile(percent, histogram, *matchers) for percent in (50, 95, 99)}
