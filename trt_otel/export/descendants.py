"""Writes the spans below a root straight into its request.

They are most of a trace, and have nothing to decide: the root has been sampled and given its ids.
Through the SDK and its encoder, each would cost five times as much.
"""

import os
from collections.abc import Iterable
from typing import Any

from opentelemetry.proto.trace.v1.trace_pb2 import Span, SpanFlags, Status

from trt_otel.telemetry.trees import SpanTree

_VALUES = {str: "string_value", bool: "bool_value", int: "int_value", float: "double_value"}


def add(spans: Any, parent: Span, trees: Iterable[SpanTree]) -> None:
    """Adds to a request's list of spans what the SDK and its encoder would have."""
    shared = {
        "trace_id": parent.trace_id,
        "trace_state": parent.trace_state,
        "parent_span_id": parent.span_id,
        "kind": Span.SPAN_KIND_INTERNAL,
        "flags": SpanFlags.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK,
    }
    for tree in trees:
        span = spans.add(
            span_id=os.urandom(8),
            name=tree.name,
            start_time_unix_nano=tree.start_ns,
            end_time_unix_nano=tree.end_ns,
            attributes=[{"key": key, "value": _value(v)} for key, v in tree.attributes.items()],
            status={} if tree.error is None else {"code": Status.STATUS_CODE_ERROR},
            **shared,
        )
        if tree.children:
            add(spans, span, tree.children)


def _value(value: Any) -> dict[str, Any]:
    if isinstance(value, tuple):
        return {"array_value": {"values": [_value(item) for item in value]}}
    return {next(name for kind, name in _VALUES.items() if isinstance(value, kind)): value}
