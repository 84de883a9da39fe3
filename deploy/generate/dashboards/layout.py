"""What the dashboards share: variables, the links between them and the grid."""

from collections.abc import Sequence

from grafana_foundation_sdk.builders import dashboard as build
from grafana_foundation_sdk.models import dashboard as model

from deploy.generate import links, promql, settings, usual
from deploy.generate.dashboards.panels import DATASOURCE, Panel

# The matchers for the variables that every dashboard has.
CHOSEN_JOBS = ", ".join(
    [
        *(f'{label}=~"${name}"' for name, label in links.OWNER_VARIABLES.items()),
        f'{promql.SILENT}=~"$trials"',
    ]
)
# A model of which no graph was traced has no compilation.
ALL_MODELS = promql.any_of("torchtrt:compilations:added", usual.ACTIVE)


def dashboard(
    uid: str,
    since: str,
    variables: Sequence[build.QueryVariable],
    rows: Sequence[Sequence[Panel]],
) -> model.Dashboard:
    """Each row's panels share its width equally."""
    owners = [
        any_of(variable(name, name.replace("_", " ").capitalize(), ALL_MODELS, label))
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
        .variables([source, *variables, *owners, _trials(), _trace_backend()])
    )
    widths = [(panel, 24 // len(row)) for row in rows for panel in row]
    for number, (panel, width) in enumerate(widths, start=1):
        board.with_panel(panel.id(number).span(width))
    return board.build()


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


def _trace_backend() -> build.DatasourceVariable | build.TextBoxVariable:
    if settings.TRACE_BACKEND == "tempo":
        return build.DatasourceVariable("tempo").label("Tempo").type("tempo")
    address = model.VariableOption(text=settings.JAEGER_URL, value=settings.JAEGER_URL)
    jaeger = build.TextBoxVariable("jaeger").label("Jaeger")
    return jaeger.default_value(settings.JAEGER_URL).current(address)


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
