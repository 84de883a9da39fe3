"""The searches that lead from a table's row to its traces, in Jaeger's or Tempo's language.

The query writes each row's search into labels, since the rows of one table need different ones.
"""

import json
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from deploy.generate import promql, settings
from deploy.generate.promql import joined, relabelled
from trt_otel.telemetry import schema

SERVICE = "row_service"  # `job` without its namespace, as traces have it.
QUERY = "row_query"
SPAN = "row_span"  # Jaeger takes it apart from the tags.

_INSTANCE = "service.instance.id"
_LABEL = re.compile(r"<(\w+)>")


class Search(NamedTuple):
    """Spans of the row's service with these attributes, in which <label> is the row's value."""

    attributes: Mapping[str, str | bool]
    span: str = ""
    alert: str = ""  # If set, the search is only for that alert's rows.


def of_model(attributes: Mapping[str, str | bool], span: str = schema.COMPILE_SPAN) -> Search:
    return Search({schema.MODEL_NAME: f"<{promql.MODEL}>", **attributes}, span)


COMPILES = of_model({})
PROFILES = of_model({}, schema.PROFILE_SPAN)
FAILURES = of_model({schema.ERROR_TYPE: f"<{promql.ERROR_TYPE}>"})
HAZARDS = of_model({f"{schema.HAZARD_HAS_PREFIX}<{promql.HAZARD_CAUSE}>": True})
SLOW_CAUSES = of_model({f"{schema.SLOW_CAUSE_HAS_PREFIX}<{promql.SLOW_CAUSE}>": True})
RECOMPILES = of_model({schema.RECOMPILATION: True})
PROCESS = of_model({_INSTANCE: "<instance>"})
UNFINISHED = Search({_INSTANCE: "<instance>"})  # Any span: a running compile has only its phases.
FALLBACKS = (
    of_model({f"{schema.FALLBACK_HAS_PREFIX}<{promql.REASON}>": True}, span=""),
    of_model(
        {schema.REASON: f"<{promql.REASON}>", schema.CAUSE: f"<{promql.CAUSE}>"},
        schema.UNTRACED_SPAN,
    ),
)


def added(rows: str, searches: Iterable[Search]) -> str:
    """Gives each row the last of the searches for which it has all the labels."""
    texts = [(search, _text(search)) for search in searches]
    labels = ["alertname", *dict.fromkeys(n for _, text in texts for n in _LABEL.findall(text))]
    rows = joined(rows, "row_labels", "\n", labels)
    for search, text in texts:
        patterns = ("(.+)" if f"<{label}>" in text else "(.*)" for label in labels[1:])
        fits = "\n".join([search.alert or ".*", *patterns])
        template = _LABEL.sub(lambda label: f"${labels.index(label[1])}", text)
        rows = relabelled(rows, QUERY, template, "row_labels", fits)
        rows = relabelled(rows, SPAN, search.span, "row_labels", fits)
    return rows


def _text(search: Search) -> str:
    if settings.TRACE_BACKEND == "jaeger":
        tags = {key: "true" if value is True else value for key, value in search.attributes.items()}
        return json.dumps(tags, separators=(",", ":"))
    conditions = [f'resource.service.name = "<{SERVICE}>"']
    conditions += [f'name = "{search.span}"'] if search.span else []
    for name, value in search.attributes.items():
        scope = "resource" if name == _INSTANCE else "span"
        conditions.append(f"{scope}.{name} = {json.dumps(value)}")
    return "{ " + " && ".join(conditions) + " }"
