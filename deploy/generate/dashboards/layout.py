"""What the dashboards share: variables, the links between them and the grid."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

from grafana_foundation_sdk.builders import dashboard as build
from grafana_foundation_sdk.models import dashboard as model

from deploy.generate import links, promql, settings, usual
from deploy.generate.dashboards.panels import DATASOURCE, Panel

Rows = Sequence[Sequence[Panel]]

# A model of which no graph was traced has no compilation.
OF_ANY_MODEL = ("torchtrt:compilations:added", usual.ACTIVE)
ALL_MODELS = promql.any_of(*OF_ANY_MODEL)
_WIDTH = 24
_TITLES = {"deployment_environment_name": "Environment"}


def dashboard(
    uid: str,
    since: str,
    variables: Sequence[build.QueryVariable],
    rows: Rows,
    folded: Mapping[str, Rows] | None = None,
) -> model.Dashboard:
    """`folded` has the rows that stay shut until their title is clicked."""
    owners = [
        any_of(
            variable(
                name, _TITLES.get(name, name.replace("_", " ").capitalize()), ALL_MODELS, label
            )
        )
        for name, label in links.OWNER_VARIABLES.items()
    ]
    source = build.DatasourceVariable("datasource").label("Data source").type("prometheus")
    board = (
        build.Dashboard(f"Torch-TensorRT / {links.TITLES[uid]}")
        .uid(uid)
        .tags(["trt-otel"])
        .time(f"now-{since}", "now")
        .refresh("1m")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .links([_link(other) for other in links.TITLES if other != uid])
        .variables([source, *variables, *owners, _trials(), *_trace_backend()])
        .build()
    )
    numbers = itertools.count(1)
    panels, top = _placed(rows, 0, numbers)
    board.panels = [*panels]
    for title, inside in (folded or {}).items():
        place = model.GridPos(h=1, w=_WIDTH, x=0, y=top)
        top += 1
        shut, _ = _placed(inside, top, numbers)
        board.panels.append(
            model.RowPanel(
                collapsed=True, title=title, grid_pos=place, id_val=next(numbers), panels=shut
            )
        )
    return board


def _placed(rows: Rows, top: int, numbers: Iterator[int]) -> tuple[list[model.Panel], int]:
    """A row is as high as its first panel, and its panels share its width equally."""
    panels = []
    for row in rows:
        first = row[0].build().grid_pos
        assert first
        width = _WIDTH // len(row)
        for index, panel in enumerate(row):
            place = model.GridPos(h=first.h, w=width, x=index * width, y=top)
            panels.append(panel.id(next(numbers)).grid_pos(place).build())
        top += first.h
    return panels, top


def _trials() -> build.CustomVariable:
    patterns = {"Hide": "()", "Show": ".*", "Only": ".+"}
    options = [
        model.VariableOption(selected=text == "Hide", text=text, value=value)
        for text, value in patterns.items()
    ]
    return (
        build.CustomVariable("trials")
        .label("Trial runs")
        .description("No-GPU runs, dry runs and silent environments, none of which raise alerts.")
        .values(", ".join(f"{text} : {value}" for text, value in patterns.items()))
        .options(options)
        .current(options[0])
    )


def tempo() -> build.DatasourceVariable:
    return build.DatasourceVariable("tempo").label("Tempo").type("tempo")


def _trace_backend() -> list[
    build.DatasourceVariable | build.QueryVariable | build.TextBoxVariable
]:
    if settings.TRACE_BACKEND == "jaeger":
        address = model.VariableOption(text=settings.JAEGER_URL, value=settings.JAEGER_URL)
        jaeger = build.TextBoxVariable("jaeger").label("Jaeger")
        return [jaeger.default_value(settings.JAEGER_URL).current(address)]
    # A link cannot do sums, so Prometheus works out where a search that Tempo accepts begins.
    earliest = f"${{__to}} - {settings.TEMPO_SEARCH_HOURS} * 3600 * 1000"
    start = (
        build.QueryVariable(links.SEARCH_START)
        .datasource(DATASOURCE)
        .query(f"query_result(clamp_min(vector(${{__from}}), {earliest}))")
        .regex(r"/\} (\d+) /")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .hide(model.VariableHide.HIDE_VARIABLE)
    )
    start.build().skip_url_sync = True
    return [tempo(), start]


def _link(uid: str) -> build.DashboardLink:
    link = build.DashboardLink(links.TITLES[uid]).type(model.DashboardLinkType.LINK)
    # The SDK's default hides the link in a menu, and its types allow no way to unset that.
    link.build().placement = None  # type: ignore[assignment]
    return link.icon("dashboard").url(links.between(uid))


def variable(name: str, title: str, series: str, label: str) -> build.QueryVariable:
    return (
        build.QueryVariable(name)
        .label(title)
        .datasource(DATASOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )


def any_of(choice: build.QueryVariable) -> build.QueryVariable:
    """Lets several values be chosen, and starts with all."""
    everything = model.VariableOption(text="All", value="$__all")
    return choice.multi(True).include_all(True).all_value(".*").current(everything)
