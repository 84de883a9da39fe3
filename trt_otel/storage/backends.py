"""Turns a trace as Jaeger, Tempo or Grafana gives it back into a plain OTLP export request."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from trt_otel.storage.lines import NOT_OTLP
from trt_otel.telemetry import schema

Json = dict[str, Any]

_JAEGER_TYPES = {"bool": "boolValue", "int64": "intValue", "float64": "doubleValue"}
JAEGER_WARNINGS = "@jaeger@warnings"
_CUT_BY_JAEGER = re.compile(r"trace has more than \d{1,20} spans")
_EVENT_OF_SPAN = {
    schema.COMPILE_SPAN: schema.FALLBACK_EVENT,
    schema.PROFILE_SPAN: schema.OPERATOR_TIME_EVENT,
}


def to_request(document: object) -> Json:
    """Raises `ValueError` if the document is no trace, or a malformed one."""
    try:
        return {"resourceSpans": list(_resources(document))}
    except (AttributeError, KeyError, OverflowError, TypeError) as error:
        raise ValueError(f"a trace of an unknown shape: {type(error).__name__}: {error}") from None


def _resources(document: object) -> Iterator[Json]:
    match document:
        case {"trace": dict(inner), "status": "PARTIAL" | 1, **rest}:
            message = rest.get("message") or "its status is PARTIAL"
            yield {"cut": f"Tempo gave only part of this trace ({str(message)[:200]})"}
            yield from _resources(inner) if inner else ()
        case {"resourceSpans": list(resources)} | {"batches": list(resources)}:
            yield from map(_from_otlp, resources)
        case {"resourceSpans": _}:
            raise ValueError("resourceSpans is no list")
        case {"spans": list(spans), "processes": dict(processes)}:
            yield from (_from_jaeger(span, processes) for span in spans)
        case {"result": dict(inner)} | {"trace": dict(inner)}:
            yield from _resources(inner)
        case {"errors": [{"msg": str(message)}, *_]} | {"error": {"message": str(message)}}:
            raise ValueError(f"{NOT_OTLP}, but a server's error: {message[:200]}")
        case {"data": [*traces]} | [*traces] if traces:
            for trace in traces:
                yield from _resources(trace)
        case _:
            raise ValueError(NOT_OTLP)


def _from_otlp(resource: Json) -> Json:
    scopes = resource.get("scopeSpans") or resource.get("instrumentationLibrarySpans") or ()
    spans = [span for scope in scopes for span in scope.get("spans") or ()]
    pairs = (pair for span in spans for pair in span.get("attributes") or ())
    warnings = [pair for pair in pairs if pair.get("key") == JAEGER_WARNINGS]
    return _converted(resource.get("resource"), spans, warnings)


def _converted(resource: object, spans: list[Json], warnings: object) -> Json:
    """Jaeger's other warnings, such as those on clocks, do not mean a loss."""
    cut = _CUT_BY_JAEGER.search(str(warnings))
    return {
        "resource": resource,
        "scopeSpans": [{"spans": list(map(_span, spans))}],
        "cut": f"Jaeger gave only part of this trace ({cut[0]})" if cut else "",
    }


def _span(span: Json) -> Json:
    name = span.get("name", "")
    if not name.startswith(schema.SPAN_PREFIX):
        return {}
    return {
        "name": name,
        "traceId": _hexadecimal(span.get("traceId"), 32),
        "spanId": _hexadecimal(span.get("spanId"), 16),
        "parentSpanId": _hexadecimal(span.get("parentSpanId"), 16),
        # Grafana's download has been through JavaScript's floats.
        "startTimeUnixNano": int(span.get("startTimeUnixNano", 0)),
        "endTimeUnixNano": int(span.get("endTimeUnixNano", 0)),
        "attributes": _attributes(span),
        "events": [_event(event, name) for event in span.get("events") or ()],
    }


def _event(event: Json, span_name: str) -> Json:
    """Some versions of Grafana's download leave the names of events out."""
    attributes = _attributes(event)
    ours = any(pair["key"] == schema.OPERATOR for pair in attributes)
    name = event.get("name") or (_EVENT_OF_SPAN.get(span_name, "") if ours else "")
    return {"name": name, "attributes": attributes}


def _attributes(holder: Json) -> list[Json]:
    """We write no empty text, and Grafana writes it for 0.0."""
    pairs = holder.get("attributes") or ()
    return [pair for pair in pairs if pair.get("value") != {"stringValue": ""}]


def _hexadecimal(id: str | None, digits: int) -> str:
    if not id or re.fullmatch("[0-9a-fA-F]+", id):
        return (id or "").lower().zfill(digits)  # Jaeger may leave zeros off the front.
    return base64.urlsafe_b64decode(id + "==").hex()  # This takes either alphabet.


def _from_jaeger(span: Json, processes: Json) -> Json:
    process = span.get("process") or processes.get(span.get("processID", ""), {})
    parents = [r["spanID"] for r in span.get("references") or () if r["refType"] == "CHILD_OF"]
    converted = {
        "name": span["operationName"],
        "traceId": span["traceID"],
        "spanId": span["spanID"],
        "parentSpanId": parents[0] if parents else None,
        "startTimeUnixNano": int(span["startTime"]) * 1000,
        "endTimeUnixNano": (int(span["startTime"]) + int(span["duration"])) * 1000,
        "attributes": _tags(span.get("tags")),
        "events": [_log(log.get("fields") or []) for log in span.get("logs") or ()],
    }
    resource = {"attributes": _tags(process.get("tags"))}
    return _converted(resource, [converted], span.get("warnings"))


def _log(fields: list[Json]) -> Json:
    name = next((field["value"] for field in fields if field["key"] == "event"), "")
    return {"name": name, "attributes": _tags(fields)}


def _tags(tags: Iterable[Json] | None) -> list[Json]:
    return [{"key": tag["key"], "value": _tag_value(tag)} for tag in tags or ()]


def _tag_value(tag: Json) -> Json:
    value = tag["value"]
    text = value if isinstance(value, str) else json.dumps(value)
    kind = _JAEGER_TYPES.get(tag.get("type", ""))
    return {kind: value} if kind else {"stringValue": text}
