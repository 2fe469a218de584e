"""The files of this folder that are not written by hand."""

from pathlib import Path

import yaml
from grafana_foundation_sdk.cog.encoder import JSONEncoder

from grafana import fleet, interfaces, model, tools

FOLDER = Path(__file__).parent


def generated() -> dict[str, str]:
    encode = JSONEncoder(sort_keys=True, indent=1).encode
    boards = {"fleet": fleet.board(), "tools": tools.board(), "model": model.board(), "interfaces": interfaces.board()}
    files = {f"dashboards/{name}.json": encode(board) + "\n" for name, board in boards.items()}
    rule = {
        "apiVersion": "monitoring.coreos.com/v1",
        "kind": "PrometheusRule",
        "metadata": {"name": "turnfleet"},
        "spec": yaml.safe_load((FOLDER / "alerts.yml").read_text(encoding="utf-8")),
    }
    header = "# Made from alerts.yml by `make dashboards`.\n"
    return files | {"prometheus-rule.yaml": header + yaml.safe_dump(rule, sort_keys=False, width=120)}
