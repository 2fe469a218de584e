import pkgutil
import subprocess
import sys

import benchmarks

HEAVY = {"anthropic", "aiohttp", "httpx2", "fakeredis", "prometheus_client", "pydantic"}


def loaded_by(code):
    """The top-level modules in a fresh interpreter that has run `code`."""
    program = f"{code}\nimport sys; print(*sys.modules)"
    output = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    return {name.partition(".")[0] for name in output.split()}


def test_a_service_that_only_sends_turns_loads_neither_the_sdk_nor_a_web_framework():
    loaded = loaded_by("from turnfleet import Client; Client()")

    assert "turnfleet_broker" in loaded
    assert not loaded & HEAVY


def test_the_pytest_plugin_costs_other_projects_no_heavy_import():
    assert not loaded_by("import turnfleet.testing.plugin") & HEAVY


def test_the_benchmarks_still_import():
    """Nothing else in CI runs them. The adapter needs the yardstick."""
    names = [each.name for each in pkgutil.iter_modules(benchmarks.__path__) if each.name != "yardstick"]
    assert "benchmarks" in loaded_by(f"from benchmarks import {', '.join(names)}")
