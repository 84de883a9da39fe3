"""Tiles and graphs, and what every panel has."""

from collections.abc import Mapping
from string import ascii_uppercase
from typing import Any, TypeVar

from grafana_foundation_sdk.builders import common as common_build
from grafana_foundation_sdk.builders import dashboard as build
from grafana_foundation_sdk.builders import prometheus
from grafana_foundation_sdk.builders.stat import Panel as Stat
from grafana_foundation_sdk.builders.table import Panel as Table
from grafana_foundation_sdk.builders.timeseries import Panel as Graph
from grafana_foundation_sdk.models import common
from grafana_foundation_sdk.models import dashboard as model

from deploy.generate import settings
from deploy.generate.dashboards.view import (
    NO_ANSWER,
    NOTE,
    PLAIN,
    QUIET,
    SILENCE_COLOURS,
    View,
)
from deploy.generate.promql import first_of

Panel = Stat | Table | Graph
Texts = Mapping[Any, tuple[str, str]]  # The words and the colour for each value.
AnyPanel = TypeVar("AnyPanel", Stat, Table, Graph)

DATASOURCE = common.DataSourceRef(type_val="prometheus", uid="${datasource}")
STEP = "$__interval"  # As the window too, so that every sample lands in exactly one point.
# Grafana rounds a graph's end down to its step, which over a week is hours. A point that looked
# back would leave out the newest samples, so each covers the step that follows it.
AHEAD = f"-{STEP}"

COUNT = "locale"  # In full: an exact total should not be shown as "1.05 Mil".
SHARE = "percentunit"
SECONDS = "s"
FACTOR = "suffix:x"
POINTS = "suffix:points"
AGO = "dateTimeFromNow"
DECIMALS = {COUNT: 0, SHARE: 1, SECONDS: 1, FACTOR: 2, POINTS: 1, AGO: 0}

# A tile shows only numbers, so these stand for its texts. No real figure is so low.
NOTHING_HAPPENED = -1001
_CODES = {text: NOTHING_HAPPENED - n for n, text in enumerate(SILENCE_COLOURS, start=1)}


def query(expr: str, index: int = 0) -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(DATASOURCE).ref_id(ascii_uppercase[index]).expr(expr)


def described(panel: AnyPanel, title: str, description: str) -> AnyPanel:
    """Grafana's own thresholds would make it green, and red from 80."""
    panel.title(title).description(description).datasource(DATASOURCE).no_value(NO_ANSWER)
    return panel.thresholds(colours_from({}))


def colours_from(limits: Mapping[float, str], below: str = PLAIN) -> build.ThresholdsConfig:
    """Each colour holds from its limit upwards."""
    steps = [model.Threshold(value=limit, color=colour) for limit, colour in limits.items()]
    lowest = model.Threshold(value=None, color=below)
    return build.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps([lowest, *steps])


def worded(texts: Texts) -> model.ValueMap:
    """Shows each of these values as a text in a colour."""
    results = (model.ValueMappingResult(text=text, color=colour) for text, colour in texts.values())
    return model.ValueMap(dict(zip(map(str, texts), results, strict=True)))


def unrounded(unit: str) -> list[model.RangeMap]:
    """One fallback among thousands of nodes must not be shown as 100%."""
    almost = model.DashboardRangeMapOptions(0.999, 1 - 1e-9, model.ValueMappingResult(text="99.9%"))
    return [model.RangeMap(almost)] if unit == SHARE else []


def fixed(colour: str) -> build.FieldColor:
    return build.FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color(colour)


def stat(
    title: str,
    description: str,
    view: View,
    expr: str,
    unit: str = COUNT,
    *,
    otherwise: str = "0",
    texts: Texts | None = None,
) -> Stat:
    """A tile. It says `otherwise` if jobs report and `expr` has no value."""
    value = first_of(
        expr,
        *(f"{holds} * {_CODES[text]}" for text, holds in view.silences.items()),
        f"vector({0 if otherwise == '0' else NOTHING_HAPPENED})",
    )
    silences = {code: (text, SILENCE_COLOURS[text]) for text, code in _CODES.items()}
    words = worded({NOTHING_HAPPENED: (otherwise, QUIET), **silences, **(texts or {})})
    return (
        described(Stat(), title, description)
        .height(3)
        .unit(unit)
        .decimals(DECIMALS[unit])
        .mappings([words, *unrounded(unit)])
        .graph_mode(common.BigValueGraphMode.NONE)
        .color_mode(common.BigValueColorMode.VALUE)
        .reduce_options(common_build.ReduceDataOptions().calcs(["lastNotNull"]))
        .with_target(query(value).instant())
    )


def state(
    title: str,
    description: str,
    view: View,
    states: Mapping[tuple[str, str], str],
    otherwise: str,
) -> Stat:
    """A tile with the text and colour of the first condition that holds."""
    number = first_of(*(f"group({holds}) * {n}" for n, holds in enumerate(states.values())))
    return stat(
        title, description, view, number, otherwise=otherwise, texts=dict(enumerate(states))
    )


def points(
    title: str,
    description: str,
    view: View,
    series: Mapping[str, str],
    unit: str,
    *,
    anything: str,
    otherwise: str,
    colours: Mapping[str, str],
) -> Graph:
    """A graph of each legend's expression. Compilations are sparse, so every point is drawn.

    A series that has none of the `colours` is grey. If `anything`, a cheap query over the whole
    range, finds nothing, the graph is empty and its legend says why.
    """
    legend = common_build.VizLegendOptions().show_legend(True)
    legend.display_mode(common.LegendDisplayMode.LIST).placement(common.LegendPlacement.BOTTOM)
    panel = (
        described(Graph(), title, description)
        .height(7)
        .unit(unit)
        .min(0)
        .interval(f"{settings.RECORDING_MINUTES}m")
        .max_data_points(60)
        .legend(legend)
        .show_points(common.VisibilityMode.ALWAYS)
        .point_size(6)
        .line_width(0)
        .color_scheme(fixed(QUIET))
    )
    for index, (name, expr) in enumerate(series.items()):
        panel.with_target(query(expr, index).range().legend_format(name))
    note = query(f"({view.why_empty(otherwise)}) unless on () {anything}", len(series))
    panel.with_target(note.instant().legend_format("{{" + NOTE + "}}"))
    for name, colour in {**colours, **SILENCE_COLOURS}.items():
        panel.override_by_name(name, [model.DynamicConfigValue("color", fixed(colour).build())])
    return panel


def as_bars(graph: Graph) -> Graph:
    """Stacked. They are centred, so that the newest is never off the edge."""
    return (
        graph.draw_style(common.GraphDrawStyle.BARS)
        .bar_alignment(common.BarAlignment.CENTER)
        .fill_opacity(90)
        .show_points(common.VisibilityMode.NEVER)
        .stacking(common_build.StackingConfig().mode(common.StackingMode.NORMAL))
    )
