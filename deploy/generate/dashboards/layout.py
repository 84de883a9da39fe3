"""What the dashboards share: variables, the links between them and the grid."""

from collections.abc import Sequence

from grafana_foundation_sdk.builders import dashboard as build
from grafana_foundation_sdk.models import dashboard as model

from deploy.generate import links, settings
from deploy.generate.dashboards.panels import DATASOURCE, Panel


def dashboard(
    uid: str,
    since: str,
    variables: Sequence[build.QueryVariable],
    rows: Sequence[Sequence[Panel]],
) -> model.Dashboard:
    """Each row's panels share its width equally."""
    service = variable("service", "Service in Jaeger", "torchtrt:compilations:added", "job")
    jaeger = build.TextBoxVariable("jaeger").label("Jaeger").default_value(settings.JAEGER_URL)
    jaeger.current(model.VariableOption(text=settings.JAEGER_URL, value=settings.JAEGER_URL))
    source = build.DatasourceVariable("datasource").label("Data source").type("prometheus")
    board = (
        build.Dashboard(f"Torch-TensorRT / {links.TITLES[uid]}")
        .uid(uid)
        .tags(["trt-otel"])
        .time(f"now-{since}", "now")
        .refresh("1m")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .links([_link(other) for other in links.TITLES if other != uid])
        .variables([source, *variables, service, jaeger])
    )
    widths = [(panel, 24 // len(row)) for row in rows for panel in row]
    for number, (panel, width) in enumerate(widths, start=1):
        board.with_panel(panel.id(number).span(width))
    return board.build()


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
