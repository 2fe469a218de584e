"""The three kinds of panel, and a dashboard made of rows of them."""

from collections.abc import Mapping, Sequence
from itertools import count
from string import ascii_uppercase
from typing import TypeVar

from grafana_foundation_sdk.builders import common, dashboard, heatmap, prometheus, stat, timeseries
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.heatmap import HeatmapColorMode
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from grafana.promql import rate, series

Panel = timeseries.Panel | stat.Panel | heatmap.Panel
Sections = Mapping[str, Sequence[Sequence[Panel]]]
"""Each is a heading over lines of panels. Those of a line share its width."""
P = TypeVar("P", timeseries.Panel, stat.Panel, heatmap.Panel)

_SOURCE = styles.DataSourceRef(type_val="prometheus", uid="${datasource}")
_COLUMNS = 24


def figure(title: str, about: str, unit: str, query: str, **colours_from: float) -> stat.Panel:
    """One number. With `red=60` it is green below 60. With `green=30` it is red below the first colour named."""
    steps = [models.Threshold(color="red" if "green" in colours_from else "green" if colours_from else "text")]
    steps += (models.Threshold(value=value, color=colour) for colour, value in colours_from.items())
    return (
        _described(stat.Panel(), title, about)
        .height(4)
        .unit(unit)
        .graph_mode(styles.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps))
        .with_target(_query(query, "A").instant())
    )


def graph(title: str, about: str, unit: str, queries: Mapping[str, str], stacked: bool = False) -> timeseries.Panel:
    """`queries` are by their legend."""
    legend = common.VizLegendOptions().show_legend(True).display_mode(styles.LegendDisplayMode.LIST)
    tooltip = common.VizTooltipOptions().mode(styles.TooltipDisplayMode.MULTI).sort(styles.SortOrder.DESCENDING)
    panel = _described(timeseries.Panel(), title, about).height(8).unit(unit).min(0).tooltip(tooltip)
    panel.legend(legend.placement(styles.LegendPlacement.BOTTOM)).fill_opacity(40 if stacked else 8)
    if stacked:
        panel.stacking(common.StackingConfig().mode(styles.StackingMode.NORMAL))
    for name, (label, query) in zip(ascii_uppercase, queries.items(), strict=False):
        panel.with_target(_query(query, name).range().legend_format(label))
    return panel


def heat_map(title: str, about: str, unit: str, histogram: str, *matchers: str) -> heatmap.Panel:
    query = _query(rate(f"{histogram}_bucket", *matchers, by="le"), "A")
    return (
        _described(heatmap.Panel(), title, about)
        .height(8)
        .calculate(False)
        .max_data_points(100)
        .y_axis(heatmap.YAxisConfig().unit(unit).axis_placement(styles.AxisPlacement.LEFT))
        .color(heatmap.HeatmapColorOptions().mode(HeatmapColorMode.SCHEME).scheme("Oranges").steps(64).exponent(0.5))
        .with_target(query.range().format(PromQueryFormat.HEATMAP).legend_format("{{le}}"))
    )


def choice(label: str, metric: str, *matchers: str) -> dashboard.QueryVariable:
    """A variable for any number of a label's values."""
    everything = models.VariableOption(text="All", value="$__all")
    return _variable(label, series(metric, *matchers)).multi(True).include_all(True).current(everything)


def assemble(name: str, title: str, sections: Sections, *variables: dashboard.QueryVariable) -> models.Dashboard:
    others = dashboard.DashboardLink("turnfleet").type(models.DashboardLinkType.DASHBOARDS).tags(["turnfleet"])
    board = (
        dashboard.Dashboard(f"turnfleet / {title}")
        .uid(f"turnfleet-{name}")
        .tags(["turnfleet"])
        .time("now-3h", "now")
        .refresh("30s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .link(others.include_vars(True).keep_time(True))
        .with_variable(dashboard.DatasourceVariable("datasource").label("data source").type("prometheus"))
        .with_variable(_variable("namespace", "turnfleet_slots"))
    )
    for variable in variables:
        board.with_variable(variable)
    ids = count(1)
    for heading, lines in sections.items():
        board.with_row(dashboard.Row(heading).id(next(ids)))
        for line in lines:
            for panel in line:
                board.with_panel(panel.id(next(ids)).span(_COLUMNS // len(line)))
    return board.build()


def _described(panel: P, title: str, about: str) -> P:
    return panel.title(title).description(about).datasource(_SOURCE)


def _query(expression: str, name: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(_SOURCE).expr(expression).ref_id(name)


def _variable(label: str, selector: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .datasource(_SOURCE)
        .query(f"label_values({selector}, {label})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
    )
