"""The part of OTLP's JSON encoding that reports need. Attributes are decoded only on demand."""

import math
import sys
from typing import Annotated

from msgspec import Meta, Raw, Struct, ValidationError, json

from trt_otel.storage import backends
from trt_otel.telemetry.codec import Attributes

_Integer = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
_Time = Annotated[int, Meta(ge=0, le=2**63 - 1)]
_NONE = Raw(b"[]")


class _Message(Struct, rename="camel", gc=False):
    pass


class Span(_Message, gc=False):
    trace_id: str = ""
    span_id: str = ""
    parent_span_id: str | None = None
    name: str = ""
    start_time_unix_nano: _Time = 0
    end_time_unix_nano: _Time = 0
    attributes: Raw = _NONE
    events: Raw = _NONE


class Event(_Message):
    name: str = ""
    attributes: Raw = _NONE


class _ScopeSpans(_Message):
    spans: list[Span] | None = None


class _Resource(_Message):
    attributes: Raw = _NONE


class ResourceSpans(_Message):
    resource: _Resource | None = None
    scope_spans: list[_ScopeSpans] | None = None
    cut: str = ""  # Not OTLP: `backends` notes here that a server left spans out.


class _Request(_Message):
    resource_spans: list[ResourceSpans] | None = None
    resource_metrics: Raw = _NONE
    resource_logs: Raw = _NONE


class _Array(_Message):
    values: "list[_Value] | None" = None


class _Value(_Message):
    string_value: str | None = None
    int_value: _Integer | None = None
    bool_value: bool | None = None
    double_value: float | None = None
    array_value: _Array | None = None


class _KeyValue(_Message):
    key: str = ""
    value: _Value | None = None


# Not strict, because OTLP writes a 64-bit integer as a string or as a number.
_request = json.Decoder(_Request, strict=False)
_events = json.Decoder(list[Event] | None, strict=False)
_key_values = json.Decoder(list[_KeyValue] | None, strict=False)


def parse_spans(text: str) -> list[ResourceSpans]:
    """The spans of an export request, or of a backend's answer. Another signal has none."""
    try:
        request = _request.decode(text)
    except ValidationError:
        pass
    else:
        if request.resource_spans is None and request.resource_metrics is not request.resource_logs:
            return []
        resources = request.resource_spans
        is_whole = backends.JAEGER_WARNINGS not in text
        if resources is not None and is_whole and all(map(_is_plain, resources)):
            return resources
    converted = json.encode(backends.to_request(json.decode(text)))
    return _request.decode(converted).resource_spans or []


def _is_plain(resource_spans: ResourceSpans) -> bool:
    """Whether it is as the specification has it, with hexadecimal ids."""
    scopes = resource_spans.scope_spans
    firsts = (scope.spans[0] for scope in scopes or () if scope.spans)
    return scopes is not None and not any(span.span_id.endswith("=") for span in firsts)


def events(raw: Raw) -> list[Event]:
    """The events of a span."""
    return _events.decode(raw) or []


def attributes(raw: Raw | bytes) -> Attributes:
    """Plain values by name, less those of a kind that trt_otel never writes."""
    return {
        pair.key: value
        for pair in _key_values.decode(raw) or ()
        if pair.value and (value := _plain(pair.value)) is not None
    }


def _plain(value: _Value) -> object:
    if value.string_value is not None:
        return sys.intern(value.string_value)  # Operators and paths come again and again.
    if value.int_value is not None:
        return value.int_value
    if value.array_value is not None:
        items = value.array_value.values or ()
        return tuple([sys.intern(v.string_value) if v.string_value else _plain(v) for v in items])
    if value.double_value is not None and math.isfinite(value.double_value):
        return value.double_value
    return value.bool_value
