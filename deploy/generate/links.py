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

_CONTEXT = "${datasource:queryparam}&${service:queryparam}&${jaeger:queryparam}&${__url_time_range}"


def from_alert(dashboard: str, **variables: str) -> str:
    """A dashboard with each variable set to one of the alert's labels."""
    values = (f"&var-{name}={{{{ $labels.{of} | urlquery }}}}" for name, of in variables.items())
    return f"{settings.GRAFANA_URL}/d/{dashboard}?from=now-7d&to=now{''.join(values)}"


def cell(label: str) -> str:
    """A label's value in the table row that was clicked."""
    return f"${{__data.fields.{label}:percentencode}}"


def model_dashboard() -> str:
    return f"/d/{MODEL}?{_CONTEXT}&var-model={cell(promql.MODEL)}"


def between(target: str) -> str:
    """Carries the choice of models along, except to the Model dashboard, which takes just one."""
    return f"/d/{target}?{_CONTEXT}" + ("" if target == MODEL else "&${model:queryparam}")


def traces(tags: dict[str, str], service: str = "${service:percentencode}") -> str:
    """Jaeger's search for compilations of the clicked row's model that have these attributes."""
    search = json.dumps({schema.MODEL_NAME: cell(promql.MODEL), **tags}, separators=(",", ":"))
    # Grafana's variables must stay as they are, and the JSON around them must be encoded.
    parts = re.split(r"(\$\{[^}]*\})", search)
    encoded = "".join(part if part.startswith("${") else quote(part, safe="") for part in parts)
    return (
        f"${{jaeger:raw}}/search?service={service}&operation={schema.COMPILE_SPAN}"
        f"&start=${{__from}}000&end=${{__to}}000&lookback=custom&limit=20&tags={encoded}"
    )


def fallback_traces() -> str:
    return traces({schema.FALLBACK_HAS_PREFIX + cell(promql.REASON): "true"})


def process_traces() -> str:
    return traces({"service.instance.id": cell("instance")})
