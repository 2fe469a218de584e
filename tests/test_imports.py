import subprocess
import sys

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
