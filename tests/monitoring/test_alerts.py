"""promtool runs each rule on series that should make it fire, and on some that come close."""

import re
import subprocess
from typing import NamedTuple

import pytest
import yaml

from tests.monitoring.boards import FOLDER
from tests.monitoring.declared import selectors
from tests.support.processes import ROOT
from tests.support.servers import require

RULES = {
    rule["alert"].removeprefix("Turnfleet"): rule
    for group in yaml.safe_load((FOLDER / "alerts.yml").read_text())["groups"]
    for rule in group["rules"]
}


class Case(NamedTuple):
    """Series have a sample a minute, in promtool's notation. Two processes report each, and the alert fires once."""

    minute: int
    labels: dict[str, str]
    firing: dict[str, str]
    quiet: dict[str, str]


FAILED, COMPLETED = 'turns_total{agent="a",status="failed"}', 'turns_total{agent="a",status="completed"}'
MEMORY, LIMIT = 'redis_memory_bytes{server="r"}', 'redis_memory_limit_bytes{server="r"}'
QUEUED, MOST_QUEUED = 'queued_turns{priority="background"}', 'queued_turns_limit{priority="background"}'
ONCE, LONG_AGO = "0x60 1x5", "0 1x65"


def calls(outcome):
    return f'calls_total{{agent="a",tool="t",outcome="{outcome}"}}'


def model_calls(outcome):
    return f'model_calls_total{{agent="a",model="m",outcome="{outcome}"}}'


def requests(status):
    return f'gateway_requests_total{{operation="send",status="{status}"}}'


def attempts(outcome):
    return f'webhook_attempts_total{{webhook="crm",outcome="{outcome}"}}'


def on_first_event(series, **labels):
    return Case(65, labels, {series: ONCE}, {series: LONG_AGO})


CASES = {
    "NoCoordinator": Case(
        20,
        {},
        {'slots{role="coordinator"}': "9x5 stale"},
        {'slots{role="coordinator"}': "9x20", 'slots{role="tools"}': "9x5 stale"},
    ),
    "BacklogOld": Case(
        10,
        {"stream": "turns"},
        {'oldest_wait_seconds{stream="turns"}': "0+60x10"},
        {
            'oldest_wait_seconds{stream="turns"}': "50x8 90x1",
            'oldest_wait_seconds{stream="turns:background"}': "999x10",
        },
    ),
    "QueueNearlyFull": Case(
        10,
        {"priority": "background"},
        {QUEUED: "90x10", MOST_QUEUED: "100x10"},
        {QUEUED: "70x10", MOST_QUEUED: "100x10"},
    ),
    "TurnsFailing": Case(
        20, {"agent": "a"}, {FAILED: "0+1x20", COMPLETED: "0+9x20"}, {FAILED: "0+1x20", COMPLETED: "0+99x20"}
    ),
    "WorkersDying": on_first_event('takeovers_total{stream="turns"}', stream="turns"),
    "DeadLetters": on_first_event("dead_letters{}"),
    "UnknownOutcomes": Case(
        65,
        {"agent": "a", "tool": "t"},
        {calls("unknown"): ONCE},
        {calls("unknown"): LONG_AGO, calls("interrupted"): ONCE},
    ),
    "ToolFailing": Case(
        20,
        {"tool": "t"},
        {calls("error"): "0+1x20", calls("timeout"): "0+1x20", calls("ok"): "0+1x20"},
        {calls("error"): "0x10 1x10", calls("ok"): "0x20"},
    ),
    "HookFailing": Case(
        20,
        {"agent": "a", "hook": "stop"},
        {'hook_failures_total{agent="a",hook="stop"}': "0+1x20"},
        {'hook_failures_total{agent="a",hook="stop"}': "0x10 1x10"},
    ),
    "Held": Case(5, {"model": "m"}, {'model_held{model="m"}': "0 0 1x3"}, {'model_held{model="m"}': "1x3 0 0"}),
    "ModelFailing": Case(
        20,
        {"model": "m"},
        {model_calls("overloaded"): "0+3x20", model_calls("ok"): "0+7x20"},
        {model_calls("overloaded"): "0+1x20", model_calls("interrupted"): "0+9x20", model_calls("ok"): "0+7x20"},
    ),
    "RateLimited": Case(
        15,
        {},
        {'throttled_steps{priority="interactive"}': "5x15"},
        {'throttled_steps{priority="interactive"}': "0x10 5x4", 'throttled_steps{priority="background"}': "99x15"},
    ),
    "CompactionBreaker": on_first_event('compaction_breaker_trips_total{agent="a"}', agent="a"),
    "RedisUnreachable": Case(
        5, {"role": "tools"}, {'redis_up{role="tools"}': "1 1 0x3"}, {'redis_up{role="tools"}': "1x4 0"}
    ),
    # A day has 1,440 minutes: full in six days, and in eight.
    "RedisFillingUp": Case(
        90, {"server": "r"}, {MEMORY: "0+1x90", LIMIT: "8730x90"}, {MEMORY: "0+1x90", LIMIT: "11610x90"}
    ),
    "RedisNearlyFull": Case(5, {"server": "r"}, {MEMORY: "95x5", LIMIT: "100x5"}, {MEMORY: "85x5", LIMIT: "100x5"}),
    "GatewayErrors": Case(
        15,
        {},
        {requests(503): "0+1x15", requests(202): "0+9x15"},
        {requests(503): "0+1x15", requests(404): "0+99x15"},
    ),
    "IntakeStuck": Case(10, {}, {"intake_oldest_seconds{}": "0+60x10"}, {"intake_oldest_seconds{}": "100x10"}),
    "WebhooksStuck": Case(10, {}, {"webhook_oldest_seconds{}": "0+60x10"}, {"webhook_oldest_seconds{}": "100x10"}),
    "WebhookFailing": Case(
        30,
        {"webhook": "crm"},
        {attempts("retried"): "0+2x30", attempts("delivered"): "0+1x30"},
        {attempts("retried"): "0+1x30", attempts("delivered"): "0+2x30"},
    ),
    "ScheduleMissed": on_first_event('schedule_runs_total{schedule="s",outcome="missed"}', schedule="s"),
}


def promtool_test(name, case):
    """Both kinds of series at once, in two namespaces: one's trouble is not the other's."""
    inputs = [
        {"series": f"turnfleet_{series}".replace("{", f'{{namespace="{namespace}",instance="{n}",'), "values": values}
        for namespace, given in (("firing", case.firing), ("quiet", case.quiet))
        for series, values in given.items()
        for n in range(2)
    ]
    labels = {"namespace": "firing", **case.labels, **RULES[name]["labels"], "alertstate": "firing"}
    fired = "".join(f'{label}="{value}",' for label, value in labels.items())
    expected = [{"labels": f'ALERTS{{{fired}alertname="Turnfleet{name}"}}', "value": 1}]
    query = f'ALERTS{{alertname="Turnfleet{name}", alertstate="firing"}}'
    check = {"expr": query, "eval_time": f"{case.minute}m", "exp_samples": expected}
    return {"name": name, "interval": "1m", "input_series": inputs, "promql_expr_test": [check]}


def test_each_alert_fires_when_it_should_and_only_then(tmp_path):
    tests = [promtool_test(name, CASES[name]) for name in RULES]
    suite = {"rule_files": [str(FOLDER / "alerts.yml")], "evaluation_interval": "1m", "tests": tests}
    (tmp_path / "tests.yml").write_text(yaml.safe_dump(suite))

    ran = subprocess.run([require("promtool"), "test", "rules", tmp_path / "tests.yml"], capture_output=True, text=True)

    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert CASES.keys() == RULES.keys()


@pytest.mark.parametrize("name", RULES)
def test_an_alert_and_its_test_name_only_metrics_and_labels_that_exist(name):
    rule, case = RULES[name], CASES[name]

    for metric, matched in selectors(rule["expr"]):
        assert matched <= set(metric.labels)
    for metric, given in selectors(" ".join(f"turnfleet_{series}" for series in [*case.firing, *case.quiet])):
        assert given == set(metric.labels)
    assert set(re.findall(r"\$labels\.(\w+)", rule["annotations"]["summary"])) <= {"namespace", *case.labels}


def test_the_runbook_has_an_entry_for_each_alert_and_no_other():
    entries = re.findall(r"^## Turnfleet(\w+)\n\n(\w+):", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)

    assert entries == [(name, rule["labels"]["severity"].title()) for name, rule in RULES.items()]
    for rule in RULES.values():
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{rule['alert'].lower()}"
