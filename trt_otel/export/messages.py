"""OTLP export requests, and their standard JSON form: hex ids and integer enums."""

import base64
import json
import math
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from typing import Any

import msgspec
from google.protobuf import json_format
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import (
    ExportLogsServiceRequest,
    ExportLogsServiceResponse,
)
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
    ExportMetricsServiceRequest,
    ExportMetricsServiceResponse,
)
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import KeyValue

from trt_otel.settings.standard_variables import LOGS, METRICS, TRACES

DELTA, CUMULATIVE = 1, 2  # OTLP's AggregationTemporality.

Request = Any  # An export request of any signal.

_REQUESTS = {
    TRACES: ExportTraceServiceRequest,
    METRICS: ExportMetricsServiceRequest,
    LOGS: ExportLogsServiceRequest,
}
_RESPONSES = {
    TRACES: ExportTraceServiceResponse,
    METRICS: ExportMetricsServiceResponse,
    LOGS: ExportLogsServiceResponse,
}
_GROUPS = {TRACES: "resource_spans", METRICS: "resource_metrics", LOGS: "resource_logs"}
_JSON_GROUPS = {TRACES: "resourceSpans", METRICS: "resourceMetrics", LOGS: "resourceLogs"}
_IDS = ("traceId", "spanId", "parentSpanId")
# The lists that lead to an id. Attributes, which are most of a request, hold none.
_LISTS = (
    *("resourceSpans", "scopeSpans", "spans", "links"),
    *("resourceMetrics", "scopeMetrics", "metrics", "dataPoints", "exemplars"),
    *("resourceLogs", "scopeLogs", "logRecords"),
)
_DATA = ("sum", "gauge", "histogram", "exponentialHistogram")


def signal_of(request: Request) -> str:
    """One of `SIGNALS`."""
    return next(signal for signal, kind in _REQUESTS.items() if isinstance(request, kind))


def empty(signal: str) -> Request:
    """A request that holds nothing."""
    return _REQUESTS[signal]()


def response_to(request: Request) -> Any:
    """An empty response, to read the answer into."""
    return _RESPONSES[signal_of(request)]()


def groups_of(request: Request) -> Any:
    """The request's list, which has an entry for each resource."""
    return getattr(request, _GROUPS[signal_of(request)])


def spans_of(request: Request) -> Any:
    """Of a request that we made, which has one resource and one scope."""
    return request.resource_spans[0].scope_spans[0].spans


def joined(requests: Iterable[Request | None]) -> Request | None:
    """One request with all that these hold, or None if there are none."""
    found = [request for request in requests if request is not None]
    if len(found) < 2:
        return next(iter(found), None)
    return type(found[0]).FromString(b"".join(request.SerializeToString() for request in found))


def by_resource(request: Request) -> Iterator[Request]:
    """A request for each group. A Collector's files mix processes."""
    field = _GROUPS[signal_of(request)]
    return (type(request)(**{field: [group]}) for group in groups_of(request))


def has_deltas(request: Request) -> bool:
    """Whether it would be counted twice if it arrived twice."""
    return signal_of(request) == METRICS and any(map(is_delta, metrics_of(request)))


def is_delta(metric: Any) -> bool:
    """False for a gauge too."""
    return bool(getattr(data_of(metric), "aggregation_temporality", 0) == DELTA)


def data_of(metric: Any) -> Any:
    """The metric's sum, gauge or histogram."""
    return getattr(metric, metric.WhichOneof("data") or "gauge")


def metrics_of(request: Request) -> Iterator[Any]:
    """Of every resource and scope."""
    for group in request.resource_metrics:
        for scope in group.scope_metrics:
            yield from scope.metrics


def points_of(metric: Any) -> list[Any]:
    """Of the three kinds of metric that trt_otel writes."""
    kind = metric.WhichOneof("data")
    return getattr(metric, kind).data_points[:] if kind in ("sum", "gauge", "histogram") else []


def to_line(request: Request) -> bytes:
    """One line of OTLP JSON Lines, in ASCII, which any console can print."""
    line = msgspec.json.encode(document := _document(request))
    return (
        line if line.isascii() else json.dumps(document, separators=(",", ":")).encode()
    ) + b"\n"


def _document(message: Any) -> dict[str, Any]:
    """What protobuf's `MessageToDict` gives, but with hex ids and in a third of the time."""
    document = {}
    for field, value in message.ListFields():
        name, write = _JSON_FIELDS[field]
        document[name] = write(value) if write else value
    return document


class _JsonFields(dict[Any, tuple[str, Any]]):
    """By field: its name in JSON, and what converts its value, if anything has to."""

    def __missing__(self, field: Any) -> tuple[str, Any]:
        write: Any = {
            field.CPPTYPE_MESSAGE: _document,
            field.CPPTYPE_INT64: str,
            field.CPPTYPE_UINT64: str,
            field.CPPTYPE_DOUBLE: _double,
        }.get(field.cpp_type)
        if field.message_type is KeyValue.DESCRIPTOR:
            write = _attribute
        if field.type == field.TYPE_BYTES:
            write = bytes.hex if field.json_name in _IDS else lambda b: base64.b64encode(b).decode()
        if field.default_value == []:  # Only so do all releases of protobuf tell a list.
            write = partial(_each, write) if write else list
        self[field] = field.json_name, write
        return self[field]


_JSON_FIELDS = _JsonFields()


def _attribute(pair: Any) -> dict[str, Any]:
    """Most are short, and come again and again."""
    encoded = pair.SerializeToString()
    return _short_attribute(encoded) if len(encoded) < 200 else _document(pair)


@lru_cache(maxsize=1024)
def _short_attribute(encoded: bytes) -> dict[str, Any]:
    return _document(KeyValue.FromString(encoded))


def _each(write: Callable[[Any], Any], items: Any) -> list[Any]:
    return list(map(write, items))


def _double(value: float) -> float | str:
    return value if math.isfinite(value) else json.dumps(value)


def from_document(document: Any) -> Request:
    """Takes a parsed line, which it alters. Raises `ValueError` unless that is OTLP."""
    keys = document if isinstance(document, dict) else ()
    signal = next((signal for signal, key in _JSON_GROUPS.items() if key in keys), None)
    if signal is None:
        raise ValueError(f"it has none of {', '.join(_JSON_GROUPS.values())}")
    request = empty(signal)
    try:
        _convert_ids(document)
        json_format.ParseDict(document, request, ignore_unknown_fields=True)
    except (json_format.Error, AttributeError, TypeError, ValueError, RecursionError) as error:
        # The parser names every field on the way down. The last one is at fault.
        cause = str(error).rpartition("Failed to parse ")[2]
        raise ValueError(f"it is not valid OTLP: {cause[:200]}") from None
    return request


def _to_base64(id: str) -> str:
    # Any other length is base64 already, as protobuf's generic JSON writers leave it.
    return base64.b64encode(bytes.fromhex(id)).decode() if len(id) in (16, 32) else id


def _convert_ids(node: dict[str, Any]) -> None:
    for key, value in node.items():
        if not value:
            continue
        if key in _IDS:
            node[key] = _to_base64(value)
        elif key in _DATA and isinstance(value, dict):  # A histogram point has a `sum` too.
            _convert_ids(value)
        elif key in _LISTS:
            for child in value:
                _convert_ids(child)
