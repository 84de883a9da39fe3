"""Two dashboards that show Tempo's traces, since Grafana's viewers may not open Explore."""

from grafana_foundation_sdk.builders import dashboard as build
from grafana_foundation_sdk.builders import tempo
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.common import DataSourceRef
from grafana_foundation_sdk.models.tempo import SearchTableType

from deploy.generate import links, settings
from deploy.generate.dashboards import layout
from trt_otel.telemetry import schema

_SOURCE = DataSourceRef(type_val="tempo", uid="${tempo}")


def search() -> model.Dashboard:
    """The traces that a table's link has asked for."""
    url = f"/d/{links.TRACE}?${{tempo:queryparam}}&var-trace=${{__value.raw}}"
    # This replaces the link to Explore. The nested spans have more of those, so they are left out.
    link = model.DynamicConfigValue("links", [{"title": "Open this trace", "url": url}])
    steps = {
        "filterByRefId": {"exclude": "streaming-progress"},
        "organize": {"excludeByName": {"nested": True}},
    }
    panel = build.Panel().type("table").title("Traces").no_value("No trace was found")
    panel.description(f"A link searches the last {settings.TEMPO_SEARCH_HOURS} hours of its range.")
    panel.override_by_name("traceID", [link])
    for name, options in steps.items():
        panel.with_transformation(model.DataTransformerConfig(name, options=options))
    every_compile = f'{{ name = "{schema.COMPILE_SPAN}" }}'
    return _dashboard(links.TRACES, "Traces", "query", every_compile, panel)


def trace() -> model.Dashboard:
    """One trace, by its id."""
    return _dashboard(
        links.TRACE, "Trace", "trace", "", build.Panel().type("traces").title("Trace")
    )


def _dashboard(
    uid: str, title: str, variable: str, default: str, panel: build.Panel
) -> model.Dashboard:
    text = build.TextBoxVariable(variable).label(variable.capitalize()).default_value(default)
    text.current(model.VariableOption(text=default, value=default))
    target = tempo.Dataquery().ref_id("A").datasource(_SOURCE).query_type("traceql")
    target.query(f"${{{variable}:raw}}").limit(20).table_type(SearchTableType.TRACES)
    return (
        build.Dashboard(f"Torch-TensorRT / {title}")
        .uid(uid)
        .tags(["trt-otel"])
        .time("now-24h", "now")
        .variables([layout.tempo(), text])
        .with_panel(panel.id(1).span(24).height(20).datasource(_SOURCE).with_target(target))
        .build()
    )
