"""The kinds of panel that the dashboards are made of."""

from collections.abc import Mapping
from dataclasses import dataclass
from string import ascii_uppercase

from grafana_foundation_sdk.builders import common as common_build
from grafana_foundation_sdk.builders import prometheus
from grafana_foundation_sdk.builders.stat import Panel as Stat
from grafana_foundation_sdk.builders.table import Panel as Table
from grafana_foundation_sdk.builders.timeseries import Panel as Graph
from grafana_foundation_sdk.models import common
from grafana_foundation_sdk.models.dashboard import DataTransformerConfig, DynamicConfigValue
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from deploy.generate import promql, settings
from deploy.generate.links import SERVICE

Panel = Stat | Table | Graph

DATASOURCE = common.DataSourceRef(type_val="prometheus", uid="${datasource}")
RANGE = "$__range"
STEP = "$__interval"  # As the window too, so that every sample lands in exactly one point.
# Grafana rounds a graph's end down to its step, which over a week is an hour. A point that looked
# back would leave out the newest samples, so each covers the step that follows it.
AHEAD = f"-{STEP}"

COUNT = "locale"  # In full: an exact total should not be shown as "1.05 Mil".
SHARE = "percentunit"
SECONDS = "s"
FACTOR = "suffix:x"
TIME = "dateTimeAsIso"

HEADINGS = {
    promql.MODEL: "Model",
    promql.OPERATOR: "Operator",
    promql.REASON: "Reason",
    promql.CAUSE: "Cause",
    promql.HAZARD_CAUSE: "Hazard",
    promql.SLOW_CAUSE: "Cause",
    promql.KIND: "Kind",
    promql.OUTCOME: "Outcome",
    promql.ERROR_TYPE: "Error",
    promql.PHASE: "Phase",
    promql.MODEL_VERSION: "Model version",
    promql.TORCH_TENSORRT_VERSION: "Torch-TensorRT",
    promql.TENSORRT_VERSION: "TensorRT",
    "instance": "Process",
    SERVICE: "Service",
}


@dataclass(frozen=True)
class Column:
    heading: str
    expr: str
    unit: str = COUNT


def with_service(expr: str) -> str:
    """Adds the service's own name, by which its traces are found, to rows that have a `job`."""
    return f'label_replace({expr}, "{SERVICE}", "$1", "job", "(?:[^/]*/)?(.*)")'


def query(expr: str, index: int = 0) -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(DATASOURCE).ref_id(ascii_uppercase[index]).expr(expr)


def stat(title: str, description: str, expr: str, unit: str = COUNT) -> Stat:
    return (
        Stat()
        .title(title)
        .description(description)
        .datasource(DATASOURCE)
        .height(4)
        .unit(unit)
        .no_value("0" if unit == COUNT else "none")
        .graph_mode(common.BigValueGraphMode.NONE)
        .color_mode(common.BigValueColorMode.NONE)
        .reduce_options(common_build.ReduceDataOptions().calcs(["lastNotNull"]))
        .with_target(query(expr).instant())
    )


def points(title: str, description: str, series: Mapping[str, str], unit: str) -> Graph:
    """A graph of each legend's expression. Compilations are sparse, so every point is drawn."""
    legend = common_build.VizLegendOptions().show_legend(True)
    legend.display_mode(common.LegendDisplayMode.LIST).placement(common.LegendPlacement.BOTTOM)
    panel = (
        Graph()
        .title(title)
        .description(description)
        .datasource(DATASOURCE)
        .height(8)
        .unit(unit)
        .min(0)
        .interval(f"{settings.RECORDING_MINUTES}m")
        .max_data_points(200)
        .legend(legend)
        .show_points(common.VisibilityMode.ALWAYS)
        .point_size(5)
    )
    for index, (name, expr) in enumerate(series.items()):
        panel.with_target(query(expr, index).range().legend_format(name))
    return panel


def bars(title: str, description: str, label: str, expr: str, unit: str = COUNT) -> Graph:
    return (
        points(title, description, {"{{" + label + "}}": expr}, unit)
        .draw_style(common.GraphDrawStyle.BARS)
        .bar_alignment(common.BarAlignment.AFTER)
        .fill_opacity(80)
        .show_points(common.VisibilityMode.NEVER)
        .stacking(common_build.StackingConfig().mode(common.StackingMode.NORMAL))
    )


def table(
    title: str,
    description: str,
    labels: str,
    *columns: Column,
    links: Mapping[str, tuple[str, str]] | None = None,
    descending: bool = True,
) -> Table:
    """A row for each value of `labels`, sorted by the first column.

    `links` gives a label's cells a title and an address. If `labels` has `job`, the table shows the
    service, which links to traces need.
    """
    order = common_build.TableSortByFieldState().display_name(columns[0].heading).desc(descending)
    panel = Table().title(title).description(description).datasource(DATASOURCE).height(9)
    panel.sort_by([order]).filterable(True)
    names = [SERVICE if label == "job" else label for label in labels.split(", ")]
    headings = {name: HEADINGS[name] for name in names}
    for index, column in enumerate(columns):
        expr = with_service(column.expr) if SERVICE in names else column.expr
        panel.with_target(query(expr, index).instant().format(PromQueryFormat.TABLE))
        panel.override_by_name(column.heading, [DynamicConfigValue("unit", column.unit)])
        field = f"Value #{ascii_uppercase[index]}" if len(columns) > 1 else "Value"
        headings[field] = column.heading
    for label, (text, url) in (links or {}).items():
        link = {"title": text, "url": url, "targetBlank": not url.startswith("/")}
        panel.override_by_name(HEADINGS[label], [DynamicConfigValue("links", [link])])
    organize = {
        "excludeByName": {"Time": True, "job": True},
        "indexByName": {field: index for index, field in enumerate(headings)},
        "renameByName": headings,
    }
    panel.with_transformation(DataTransformerConfig("merge", options={}))
    return panel.with_transformation(DataTransformerConfig("organize", options=organize))
