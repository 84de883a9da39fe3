"""Tables whose columns fit: each has a width, but for the one or two with users' long names."""

from collections.abc import Iterable, Mapping, Sequence
from string import ascii_uppercase
from typing import NamedTuple

from grafana_foundation_sdk.builders.table import Panel as Table
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from deploy.generate import links, promql, searches
from deploy.generate.dashboards.panels import (
    AGO,
    COUNT,
    DECIMALS,
    Texts,
    described,
    query,
    unrounded,
    worded,
)
from deploy.generate.dashboards.view import DOUBTFUL, NOTE, PLAIN, QUIET, SILENCE_COLOURS, View
from deploy.generate.promql import first_of, joined, relabelled
from deploy.generate.searches import Search

# What a row must keep, to say whose it is and to lead to its traces.
JOB_AND_OWNER = ", ".join(("job", *promql.OWNERS[:1]))
_LEAST_WIDTH = 100  # Of a column that takes the room that is left.
_LETTER, _MARGIN = 7, 30  # Pixels, for the width of a heading.
_ORDER = "row_order"


class Label(NamedTuple):
    """A column of text."""

    heading: str
    name: str
    width: int | None = None
    link: str = ""
    texts: Texts | None = None

    def to_traces(self) -> "Label":
        return self._replace(link=links.to_traces())


class Figure(NamedTuple):
    """A column of numbers."""

    heading: str
    expr: str
    unit: str = COUNT

    @property
    def width(self) -> int:
        return max({COUNT: 0, AGO: 145}.get(self.unit, 90), _LETTER * len(self.heading) + _MARGIN)


MODEL = Label("Model", promql.MODEL, link=links.to_model())
OWNER = Label("Owner", "row_owner", 95)
SERVICE = Label("Service", searches.SERVICE, 160)
OPERATOR = Label("Operator", "row_operator")
SUBJECT = Label("Operator, or cause of untraced code", "row_subject")
REASON = Label("Reason", promql.REASON, 170)
TRACES = Label("Traces", "row_traces", 70).to_traces()


def whose(view: View) -> list[Label]:
    """The columns that say whose a row is."""
    return [SERVICE] if view.is_one_model else [MODEL, OWNER]


def short_operator(rows: str) -> str:
    """Without what most operators' names have in common, as in the reports."""
    name = r"(?:torch\.ops\.)?(.*?)(?:\.default)?"
    return relabelled(rows, OPERATOR.name, "$1", promql.OPERATOR, name)


def table(
    title: str,
    description: str,
    view: View,
    labels: Sequence[Label],
    *figures: Figure,
    otherwise: str,
    traces: Iterable[Search] = (),
    order: str | Sequence[str] = "descending",
    doubts: Sequence[tuple[str, str]] = (),
    otherwise_colour: str = QUIET,
) -> Table:
    """`order` is the direction of the first figure, or the labels to sort by.

    With no rows it has one that says why: `otherwise`, unless a rule, a report or one of the
    `doubts`, which are each a text and a condition, says that nothing is known.
    """
    panel = described(Table(), title, description).height(7).min_width(_LEAST_WIDTH)
    headings = {NOTE: "Status"} | {label.name: label.heading for label in labels}
    for index, figure in enumerate(figures):
        rows = _labelled(figure.expr, labels, tuple(traces))
        rows = rows if isinstance(order, str) else joined(rows, _ORDER, " ", order)
        rows = rows if index else first_of(rows, view.why_empty(otherwise, *doubts))
        panel.with_target(query(rows, index).instant().format(PromQueryFormat.TABLE))
        headings[f"Value #{ascii_uppercase[index]}" if figures[1:] else "Value"] = figure.heading
        panel.override_by_name(figure.heading, _properties(_of_figure(figure)))
    notes = SILENCE_COLOURS | {text: DOUBTFUL for text, _ in doubts}
    notes[otherwise] = otherwise_colour
    status = Label("Status", NOTE, texts={text: (text, colour) for text, colour in notes.items()})
    for label in (status, *labels):
        panel.override_by_name(label.heading, _properties(_of_label(label)))
    # Links need the other labels, so they are hidden and not dropped. An empty one must stay empty.
    others = model.MatcherConfig(
        "byNames", options={"mode": "exclude", "names": [*headings.values()]}
    )
    panel.with_override(others, _properties({"custom.hidden": True, "noValue": ""}))

    by = {"field": figures[0].heading if isinstance(order, str) else _ORDER}
    places = sorted(headings, key=lambda name: name == TRACES.name)
    steps = {
        "merge": {},
        "organize": {
            "excludeByName": {"Time": True},
            "indexByName": {name: index for index, name in enumerate(places)},
            "renameByName": headings,
        },
        "sortBy": {"sort": [by | {"desc": order == "descending"}]},
    }
    for name, options in steps.items():
        panel.with_transformation(model.DataTransformerConfig(name, options=options))
    return panel


def _labelled(rows: str, labels: Sequence[Label], traces: Sequence[Search]) -> str:
    """Adds the labels that are made for showing."""
    names = {label.name for label in labels}
    rows = relabelled(rows, SERVICE.name, "$1", "job", "(?:[^/]*/)?(.*)")
    if OWNER.name in names:
        for source in (SERVICE.name, *promql.OWNERS[:1]):
            rows = relabelled(rows, OWNER.name, "$1", source, "(.+)")
    if names & {OPERATOR.name, SUBJECT.name}:
        rows = joined(short_operator(rows), SUBJECT.name, "", (OPERATOR.name, promql.CAUSE))
    rows = searches.added(rows, traces) if traces else rows
    if TRACES.name in names:
        rows = relabelled(rows, TRACES.name, "Open", searches.QUERY, ".+")
    return rows


def _of_label(label: Label) -> dict[str, object]:
    is_outside = not label.link.startswith("/")
    title = "Open its traces" if label.link == links.to_traces() else "Open its dashboard"
    return {
        "noValue": "",  # The panel's own text would stand in every empty cell.
        "custom.width": label.width,
        "custom.wrapText": label.width is None,
        "links": label.link and [{"title": title, "url": label.link, "targetBlank": is_outside}],
        "mappings": label.texts and [worded(label.texts)],
        "color": label.texts and {"mode": "fixed", "fixedColor": PLAIN},
        "custom.cellOptions": label.texts and {"type": "color-text"},
    }


def _of_figure(figure: Figure) -> dict[str, object]:
    dash = {"type": "special", "options": {"match": "null+nan", "result": {"text": "-"}}}
    unit = {"unit": figure.unit, "decimals": DECIMALS[figure.unit]}
    mappings = [dash, *unrounded(figure.unit)]
    return unit | {"custom.width": figure.width, "noValue": "-", "mappings": mappings}


def _properties(values: Mapping[str, object]) -> list[model.DynamicConfigValue]:
    given = ((id, value) for id, value in values.items() if value or id in ("decimals", "noValue"))
    return [model.DynamicConfigValue(id, value) for id, value in given]
