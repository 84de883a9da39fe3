"""Writes the spans below a root straight into its request.

They are most of a trace, and have nothing to decide: the root has been sampled and given its ids.
Through the SDK and its encoder, each would cost five times as much.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from opentelemetry.proto.trace.v1.trace_pb2 import Span, SpanFlags, Status

from trt_otel.telemetry import span_ids
from trt_otel.telemetry.trees import SpanTree

_VALUES = {str: "string_value", bool: "bool_value", int: "int_value", float: "double_value"}


def add(spans: Any, root: Span, trees: Iterable[SpanTree]) -> None:
    """Adds to a request's list of spans what the SDK and its encoder would have."""
    shared = Span(
        trace_id=root.trace_id,
        trace_state=root.trace_state,
        kind=Span.SPAN_KIND_INTERNAL,
        status=Status(),
        flags=SpanFlags.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK,
    ).SerializeToString()

    def add_below(parent_id: bytes, children: Iterable[SpanTree]) -> None:
        parent, taken = int.from_bytes(parent_id, "big"), set()
        for tree in children:
            number = span_ids.of_a_phase(parent, tree.start_ns)
            while number in taken:  # Engines that were never built all have one time.
                number = span_ids.of_a_phase(number, 0)
            taken.add(number)
            span, span_id = spans.add(), number.to_bytes(8, "big")
            span.MergeFromString(shared + _described(tree.name, tuple(tree.attributes.items())))
            span.span_id, span.parent_span_id = span_id, parent_id
            span.start_time_unix_nano, span.end_time_unix_nano = tree.start_ns, tree.end_ns
            if tree.error is not None:
                span.status.code = Status.STATUS_CODE_ERROR
            if tree.children:
                add_below(span_id, tree.children)

    add_below(root.span_id, trees)


@lru_cache(maxsize=512)  # Each engine has the builder's same phases.
def _described(name: str, attributes: tuple[tuple[str, Any], ...]) -> bytes:
    pairs: list[Any] = [{"key": key, "value": _value(value)} for key, value in attributes]
    return bytes(Span(name=name, attributes=pairs).SerializeToString())


def _value(value: Any) -> dict[str, Any]:
    if isinstance(value, tuple):
        return {"array_value": {"values": [_value(item) for item in value]}}
    return {next(name for kind, name in _VALUES.items() if isinstance(value, kind)): value}
