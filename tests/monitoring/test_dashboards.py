import re
from itertools import combinations

import pytest
import yaml

from grafana.files import generated
from tests.monitoring.boards import BOARDS, FOLDER, QUERIES
from tests.monitoring.declared import metrics, selectors
from tests.support.processes import ROOT


def test_the_committed_files_are_what_the_code_makes():
    made = generated()
    stale = [name for name, text in made.items() if (FOLDER / name).read_text() != text]

    assert stale == [], "run `make dashboards`"
    assert {f"dashboards/{name}.json" for name in BOARDS} <= made.keys()


def test_kustomize_ships_every_dashboard():
    maps = yaml.safe_load((FOLDER / "kustomization.yaml").read_text())["configMapGenerator"]

    assert {file.partition("=")[2] for each in maps for file in each["files"]} == {
        f"dashboards/{name}.json" for name in BOARDS
    }


@pytest.mark.parametrize("name", BOARDS)
def test_panels_use_the_chosen_data_source_and_do_not_overlap(name):
    def cells(x, y, w, h):
        return {(column, row) for column in range(x, x + w) for row in range(y, y + h)}

    panels = BOARDS[name]["panels"]
    users = [each for panel in panels if panel["type"] != "row" for each in (panel, *panel["targets"])]

    assert {each["datasource"]["uid"] for each in users} == {"${datasource}"}
    assert len({panel["id"] for panel in panels}) == len(panels)
    assert not any(one & other for one, other in combinations((cells(**each["gridPos"]) for each in panels), 2))


def test_every_query_follows_the_variables_that_apply_to_it():
    for query in QUERIES:
        variables = {each["name"] for each in BOARDS[query.board]["templating"]["list"]}
        assert set(re.findall(r"\$([a-z]+)", query.expression)) <= variables, query
        for metric, matched in selectors(query.expression):
            assert {"namespace", *{"agent", "tool"}.intersection(metric.labels)} <= matched, query
            assert matched <= {"namespace", *metric.labels}, query


def test_a_fleet_wide_gauge_is_only_read_through_max():
    for query in QUERIES:
        others = re.sub(r"max(?: by \([^)]*\) )?\(turnfleet_\w+", "", query.expression)
        assert "fleet gauge" not in [metric.kind for metric, _ in selectors(others)], query


def test_the_reference_lists_each_metric_with_its_kind_and_labels():
    page = (ROOT / "docs/monitoring.md").read_text()
    rows = re.findall(r"^\| `(turnfleet_\w+)` \| ([a-z ]+) \|(.*?)\|", page, re.MULTILINE)

    assert {name: (kind, tuple(re.findall(r"`(\w+)`", labels))) for name, kind, labels in rows} == metrics()


def test_the_docs_and_the_manifests_name_no_metric_that_does_not_exist():
    paths = [*ROOT.glob("docs/*.md"), *ROOT.glob("k8s/**/*.yaml")]
    named = {name for path in paths for name in re.findall(r"turnfleet_\w+", path.read_text())}

    assert list(selectors(" ".join(named - {"turnfleet_broker", "turnfleet_tools", "turnfleet_worker"})))
