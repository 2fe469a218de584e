"""The metrics that the code declares, and those that a query names."""

import ast
import re
from functools import cache
from typing import NamedTuple

from prometheus_client import REGISTRY

from tests.support.processes import ROOT

_KINDS = {"Counter": "counter", "Gauge": "gauge", "Histogram": "histogram", "FleetGauge": "fleet gauge"}
_SELECTOR = re.compile(r"(turnfleet_\w+)(?:\{(.*?)\})?")


class Metric(NamedTuple):
    kind: str
    labels: tuple[str, ...]


def sample(metric, /, **labels):
    """From this process's registry."""
    return REGISTRY.get_sample_value(f"turnfleet_{metric}", labels)


@cache
def metrics():
    """Read from the source, since no one environment can import every role."""
    found = {}
    for folder in ("broker", "tools_pool", "worker", "turnfleet"):
        for path in (ROOT / folder).rglob("metrics.py"):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Call) and (kind := _KINDS.get(getattr(node.func, "id", ""))):
                    name, _, *labels = map(ast.literal_eval, node.args)
                    found[name] = Metric(kind, tuple(labels if kind == "fleet gauge" or not labels else labels[0]))
    return found


def selectors(query):
    """Each metric that the query names, with the labels that it matches on. Raises `KeyError` for an unknown one."""
    for name, matchers in _SELECTOR.findall(query):
        histogram = metrics().get(re.sub("_(bucket|sum|count)$", "", name))
        is_part = name not in metrics() and histogram and histogram.kind == "histogram"
        yield histogram if is_part else metrics()[name], set(re.findall(r'(\w+)(?:=|!=|=~|!~)"', matchers))
