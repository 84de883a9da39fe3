"""The links from an alert to a dashboard, and from there to a trace.

Every label value in a link is percent-encoded, since model names are users' text.
"""

import json
import re
from urllib.parse import quote

from deploy.generate import promql, settings
from trt_otel.telemetry import schema

FLEET = "trt-otel-fleet"
MODEL = "trt-otel-model"
COMPILE_TIME = "trt-otel-compile-time"
TITLES = {FLEET: "Fleet", MODEL: "Model", COMPILE_TIME: "Compile time"}

# The variables that choose whose jobs a dashboard shows, and the label that each one matches.
OWNER_VARIABLES = {"service": "job"} | {owner: owner for owner in promql.OWNERS}
SERVICE = "service_name"  # A table's column: `job` without its namespace, as traces have it.

_INSTANCE = "service.instance.id"
_CARRIED = ("datasource", *OWNER_VARIABLES, "trials", settings.TRACE_BACKEND)
_CONTEXT = "".join(f"${{{name}:queryparam}}&" for name in _CARRIED) + "${__url_time_range}"

Attributes = dict[str, str | bool]


def from_alert(dashboard: str, **variables: str) -> str:
    """A dashboard with each variable set to one of the alert's labels, if the alert has it."""
    values = (
        f"{{{{ with $labels.{of} }}}}&var-{name}={{{{ . | urlquery }}}}{{{{ end }}}}"
        for name, of in variables.items()
    )
    return f"{settings.GRAFANA_URL}/d/{dashboard}?from=now-7d&to=now{''.join(values)}"


def from_owned_alert(dashboard: str, **variables: str) -> str:
    """The same, narrowed to the alert's service and owners."""
    return from_alert(dashboard, **variables, **OWNER_VARIABLES)


def cell(label: str) -> str:
    """A label's value in the table row that was clicked."""
    return f"${{__data.fields.{label}:percentencode}}"


def model_dashboard() -> str:
    """The dashboard of the clicked row's model."""
    return f"/d/{MODEL}?{_CONTEXT}&var-model={cell(promql.MODEL)}"


def between(target: str) -> str:
    """Carries the choice of models along, except to the Model dashboard, which takes just one."""
    return f"/d/{target}?{_CONTEXT}" + ("" if target == MODEL else "&${model:queryparam}")


def traces(attributes: Attributes, span: str = schema.COMPILE_SPAN) -> str:
    """A search for spans of the clicked row's model and service that have these attributes."""
    return _search({schema.MODEL_NAME: cell(promql.MODEL), **attributes}, span)


def fallback_traces(span: str = schema.COMPILE_SPAN) -> str:
    """The traces that have the clicked row's reason."""
    return traces({schema.FALLBACK_HAS_PREFIX + cell(promql.REASON): True}, span)


def site_traces() -> str:
    """The untraced sites that have the clicked row's reason and cause."""
    site: Attributes = {schema.REASON: cell(promql.REASON), schema.CAUSE: cell(promql.CAUSE)}
    return traces(site, schema.UNTRACED_SPAN)


def process_traces() -> str:
    """The compilations of the clicked row's process."""
    return traces({_INSTANCE: cell("instance")})


def unfinished_traces() -> str:
    """Any span of the clicked row's process, since a running compilation has only its phases."""
    return _search({_INSTANCE: cell("instance")}, "")


def _search(attributes: Attributes, span: str) -> str:
    return (_tempo if settings.TRACE_BACKEND == "tempo" else _jaeger)(attributes, span)


def _jaeger(attributes: Attributes, span: str) -> str:
    tags = {name: "true" if value is True else value for name, value in attributes.items()}
    return (
        f"${{jaeger:raw}}/search?service={cell(SERVICE)}{span and f'&operation={span}'}"
        f"&start=${{__from}}000&end=${{__to}}000&lookback=custom&limit=20&tags={_encode(tags)}"
    )


def _tempo(attributes: Attributes, span: str) -> str:
    conditions = [f'resource.service.name = "{cell(SERVICE)}"']
    conditions += [f'name = "{span}"'] if span else []
    for name, value in attributes.items():
        scope = "resource" if name == _INSTANCE else "span"
        conditions.append(f"{scope}.{name} = {json.dumps(value)}")
    query = {
        "refId": "A",
        "datasource": {"type": "tempo", "uid": "${tempo}"},
        "queryType": "traceql",
        "query": "{ " + " && ".join(conditions) + " }",
        "limit": 20,
    }
    times = {"from": "${__from}", "to": "${__to}"}
    pane = {"datasource": "${tempo}", "queries": [query], "range": times}
    return f"/explore?schemaVersion=1&panes={_encode({'trt': pane})}"


def _encode(document: object) -> str:
    """Grafana's variables must stay as they are, and the JSON around them must be encoded."""
    parts = re.split(r"(\$\{[^}]*\})", json.dumps(document, separators=(",", ":")))
    return "".join(part if part.startswith("${") else quote(part, safe="") for part in parts)
