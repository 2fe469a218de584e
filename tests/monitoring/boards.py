"""The committed dashboards, read as Grafana would read them."""

import json
from typing import NamedTuple

from tests.support.processes import ROOT

FOLDER = ROOT / "grafana"
BOARDS = {path.stem: json.loads(path.read_text()) for path in sorted(FOLDER.glob("dashboards/*.json"))}


class Query(NamedTuple):
    board: str
    panel: str
    legend: str
    expression: str


QUERIES = [
    Query(name, panel["title"], target.get("legendFormat", ""), target["expr"])
    for name, board in BOARDS.items()
    for panel in board["panels"]
    for target in panel.get("targets", ())
]
