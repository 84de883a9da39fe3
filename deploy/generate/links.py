"""The links from an alert to a dashboard, and from there to a trace.

Every label value in a link is percent-encoded, since model names are users' text.
"""

from deploy.generate import promql, searches, settings

FLEET = "trt-otel-fleet"
MODEL = "trt-otel-model"
COMPILE_TIME = "trt-otel-compile-time"
TITLES = {FLEET: "Fleet", MODEL: "Model", COMPILE_TIME: "Compile time"}
TRACES, TRACE = "trt-otel-traces", "trt-otel-trace"  # Only for Tempo.

# The variables that choose whose jobs a dashboard shows, and the label that each one matches.
OWNER_VARIABLES = {"service": "job"} | {owner: owner for owner in promql.OWNERS}
SEARCH_START = "search_start"  # A hidden variable, for Tempo.

_WEEK = "from=now-7d&to=now"
_RANGE = "${__url_time_range}"


def from_alert(dashboard: str, **variables: str) -> str:
    """A dashboard with each variable set to one of the alert's labels, if the alert has it."""
    values = (
        f"{{{{ with $labels.{of} }}}}&var-{name}={{{{ . | urlquery }}}}{{{{ end }}}}"
        for name, of in variables.items()
    )
    return f"{settings.GRAFANA_URL}/d/{dashboard}?{_WEEK}{''.join(values)}"


def from_owned_alert(dashboard: str, **variables: str) -> str:
    """The same, narrowed to the alert's service and owners."""
    return from_alert(dashboard, **variables, **OWNER_VARIABLES)


def cell(label: str) -> str:
    """A label's value in the table row that was clicked."""
    return f"${{__data.fields.{label}:percentencode}}"


def to_model() -> str:
    """The dashboard of the clicked row's model and service."""
    row = _of_the_row(model=promql.MODEL, service="job")
    return f"/d/{MODEL}?{_carried(*promql.OWNERS)}{_RANGE}{row}"


def to_alerting_model(dashboard: str) -> str:
    """The same address as the clicked alert's own link has."""
    return f"/d/{dashboard}?{_carried()}{_WEEK}{_of_the_row(model=promql.MODEL, **OWNER_VARIABLES)}"


def between(target: str) -> str:
    """Carries the choice of models along, except to the Model dashboard, which takes just one."""
    models = () if target == MODEL else ("model",)
    return f"/d/{target}?{_carried(*OWNER_VARIABLES, *models)}{_RANGE}"


def to_traces() -> str:
    """The search that `searches.added` has written into the clicked row."""
    if settings.TRACE_BACKEND == "tempo":
        return (
            f"/d/{TRACES}?${{tempo:queryparam}}&from=${{{SEARCH_START}}}&to=${{__to}}"
            f"&var-query={cell(searches.QUERY)}"
        )
    return (
        f"${{jaeger:raw}}/search?service={cell(searches.SERVICE)}&operation={cell(searches.SPAN)}"
        f"&start=${{__from}}000&end=${{__to}}000&lookback=custom&limit=20"
        f"&tags={cell(searches.QUERY)}"
    )


def _carried(*more: str) -> str:
    names = ("datasource", "trials", settings.TRACE_BACKEND, *more)
    return "".join(f"${{{name}:queryparam}}&" for name in names)


def _of_the_row(**variables: str) -> str:
    return "".join(f"&var-{name}={cell(label)}" for name, label in variables.items())
