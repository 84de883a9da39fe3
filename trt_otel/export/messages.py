"""OTLP export requests, and their standard JSON form: hex ids and integer enums."""

import base64
import json
from collections.abc import Callable, Iterator
from typing import Any

from google.protobuf import json_format
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
    ExportMetricsServiceRequest,
    ExportMetricsServiceResponse,
)
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

TRACES = "traces"
METRICS = "metrics"

Request = ExportTraceServiceRequest | ExportMetricsServiceRequest

_IDS = ("traceId", "spanId", "parentSpanId")
# The lists that lead to an id. Attributes, which are most of a request, hold none.
_LISTS = (
    *("resourceSpans", "scopeSpans", "spans", "links"),
    *("resourceMetrics", "scopeMetrics", "metrics", "dataPoints", "exemplars"),
)
_DATA = ("sum", "gauge", "histogram", "exponentialHistogram")


def signal_of(request: Request) -> str:
    return TRACES if isinstance(request, ExportTraceServiceRequest) else METRICS


def empty(signal: str) -> Request:
    return ExportTraceServiceRequest() if signal == TRACES else ExportMetricsServiceRequest()


def response_to(request: Request) -> Any:
    traces = signal_of(request) == TRACES
    return ExportTraceServiceResponse() if traces else ExportMetricsServiceResponse()


def metrics_of(request: Any) -> Iterator[Any]:
    for group in request.resource_metrics:
        for scope in group.scope_metrics:
            yield from scope.metrics


def points_of(metric: Any) -> list[Any]:
    return [*metric.sum.data_points, *metric.gauge.data_points, *metric.histogram.data_points]


def to_line(request: Request) -> bytes:
    document = json_format.MessageToDict(request, use_integers_for_enums=True)
    _convert_ids(document, lambda id: base64.b64decode(id).hex())
    return json.dumps(document, separators=(",", ":")).encode() + b"\n"


def from_document(document: Any) -> Request:
    """Takes a parsed line, which it alters. Raises `ValueError` unless that is OTLP."""
    request: Request
    if isinstance(document, dict) and "resourceSpans" in document:
        request = ExportTraceServiceRequest()
    elif isinstance(document, dict) and "resourceMetrics" in document:
        request = ExportMetricsServiceRequest()
    else:
        raise ValueError("it has neither resourceSpans nor resourceMetrics")
    try:
        _convert_ids(document, _to_base64)
        json_format.ParseDict(document, request, ignore_unknown_fields=True)
    except (json_format.Error, AttributeError, TypeError, ValueError, RecursionError) as error:
        # The parser names every field on the way down. The last one is at fault.
        cause = str(error).rpartition("Failed to parse ")[2]
        raise ValueError(f"it is not valid OTLP: {cause[:200]}") from None
    return request


def _to_base64(id: str) -> str:
    # Any other length is base64 already, as protobuf's generic JSON writers leave it.
    return base64.b64encode(bytes.fromhex(id)).decode() if len(id) in (16, 32) else id


def _convert_ids(node: dict[str, Any], convert: Callable[[str], str]) -> None:
    for key, value in node.items():
        if not value:
            continue
        if key in _IDS:
            node[key] = convert(value)
        elif key in _DATA and isinstance(value, dict):  # A histogram point has a `sum` too.
            _convert_ids(value, convert)
        elif key in _LISTS:
            for child in value:
                _convert_ids(child, convert)
