"""Writes each finished record with a tracer, in the trace that it belongs to."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import Status, StatusCode, Tracer
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from trt_otel.records import Compilation, Event, UntracedSite
from trt_otel.settings import environment
from trt_otel.settings.variables import Limits
from trt_otel.telemetry import trees
from trt_otel.telemetry.trees import SpanTree

Value = TypeVar("Value")
# Takes a recorded span's descendants in the tracer's place, which is several times cheaper.
Adopter = Callable[[trace.SpanContext, Iterable[SpanTree]], None]

_REMEMBERED = 256  # Calls and models, whose later spans join or link to their earlier ones.


class SpanWriter:
    def __init__(self, tracer: Tracer, caps: Limits, adopt: Adopter | None = None) -> None:
        self._tracer = tracer
        self._caps = caps
        self._adopt = adopt
        self._first_of_call: dict[str, Context] = {}
        self._latest_of_model: dict[str, trace.SpanContext] = {}

    def write(self, event: Event) -> Context:
        """Returns a context that holds the event's own span, for exemplars and log records."""
        tree = trees.of(event, self._caps)
        if isinstance(event, Compilation):
            span = self._write_in_call(tree, event.dynamo.call_id if event.dynamo else "")
            _remember(self._latest_of_model, event.model_name, span.get_span_context())
        elif isinstance(event, UntracedSite):
            span = self._write_in_call(tree, event.call_id)
            if event.reason == "recompile_limit":
                self._write_in_call(trees.of_recompile_limit(event), event.call_id)
        else:
            compiled = self._latest_of_model.get(event.model_name)
            span = self._write(tree, _parent(), [trace.Link(compiled)] if compiled else [])
        return trace.set_span_in_context(span)

    def _write_in_call(self, tree: SpanTree, call_id: str) -> trace.Span:
        """The first span of a call is the parent of the rest, unless it has a parent itself.

        Nothing of ours runs when the call ends, so no span could cover the whole of it.
        """
        outer = _parent()
        alone = not trace.get_current_span(outer).get_span_context().is_valid
        parent = self._first_of_call.get(call_id) if alone else outer
        span = self._write(tree, parent, [])
        if call_id and alone and parent is None:
            first = trace.NonRecordingSpan(span.get_span_context())
            _remember(self._first_of_call, call_id, trace.set_span_in_context(first))
        return span

    def _write(self, tree: SpanTree, parent: Context | None, links: list[trace.Link]) -> trace.Span:
        span = self._tracer.start_span(
            tree.name, parent, attributes=tree.attributes, links=links, start_time=tree.start_ns
        )
        if span.is_recording():
            for name, attributes in tree.events:
                span.add_event(name, attributes, tree.end_ns)
            if tree.error is not None:
                span.set_status(Status(StatusCode.ERROR, tree.error or None))
            if self._adopt:
                self._adopt(span.get_span_context(), tree.children)
            elif tree.children:
                context = trace.set_span_in_context(span)
                for child in tree.children:
                    self._write(child, context, [])
        span.end(tree.end_ns)
        return span


def _remember(recent: dict[str, Value], key: str, value: Value) -> None:
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > _REMEMBERED:
        recent.pop(next(iter(recent)), None)


def _parent() -> Context | None:
    """The active span, or else the one that the job's scheduler put in `TRACEPARENT`."""
    traceparent = environment.text("TRACEPARENT")
    if traceparent is None or trace.get_current_span().get_span_context().is_valid:
        return None
    carrier = {
        "traceparent": traceparent.lower(),
        "tracestate": environment.text("TRACESTATE") or "",
    }
    return TraceContextTextMapPropagator().extract(carrier)
