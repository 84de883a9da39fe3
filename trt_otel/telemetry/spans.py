"""Writes each finished record with a tracer, in the trace that it belongs to."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import Status, StatusCode, Tracer

from trt_otel.records import Compilation, Event, UntracedSite
from trt_otel.settings.variables import Limits
from trt_otel.telemetry import parents, span_ids, trees
from trt_otel.telemetry.parents import JobSpan
from trt_otel.telemetry.span_ids import SpanIds
from trt_otel.telemetry.trees import SpanTree

Value = TypeVar("Value")
# Takes a recorded span's descendants in the tracer's place, which is several times cheaper.
Adopter = Callable[[trace.SpanContext, Iterable[SpanTree]], None]

_REMEMBERED = 256  # Calls and models, whose later spans join or link to their earlier ones.


class Reservation(NamedTuple):
    """Where a span will stand. An application's provider chooses the ids for itself."""

    parent: Context
    ids: SpanIds | None = None
    links: Sequence[trace.Link] = ()


@dataclass
class _Call:
    """A call of a compiled model that has no parent. Its first span is the parent of the rest.

    Nothing of ours runs when the call ends, so no span could cover the whole of it.
    """

    trace_id: int
    first: Context | None = None


class SpanWriter:
    def __init__(
        self,
        tracer: Tracer,
        caps: Limits,
        adopt: Adopter | None = None,
        job: JobSpan | None = None,
    ) -> None:
        self._tracer = tracer
        self._caps = caps
        self._adopt = adopt
        self._parents = parents.Parents(job)
        self._calls: dict[str, _Call] = {}
        self._latest_of_model: dict[str, trace.SpanContext] = {}

    def reserve(self, call_id: str = "") -> Reservation:
        """For a span that starts now, on this thread."""
        parent, links = self._parents.choose()
        trace_id = parents.span_in(parent).trace_id
        if call_id and not trace_id:
            call = self._calls.get(call_id) or _Call(span_ids.fresh().trace_id)
            _remember(self._calls, call_id, call)
            parent, trace_id = call.first or parent, call.trace_id
        return Reservation(parent, span_ids.fresh(trace_id), links)

    def write(self, event: Event, reserved: Reservation | None = None) -> Context:
        """Returns a context that holds the event's own span, for exemplars and log records."""
        tree = trees.of(event, self._caps)
        if isinstance(event, Compilation):
            span = self._write_in_call(tree, event.dynamo.call_id if event.dynamo else "", reserved)
            _remember(self._latest_of_model, event.model_name, span.get_span_context())
        elif isinstance(event, UntracedSite):
            span = self._write_in_call(tree, event.call_id)
            if event.reason == "recompile_limit":
                self._write_in_call(trees.of_recompile_limit(event), event.call_id)
        else:
            place, compiled = self.reserve(), self._latest_of_model.get(event.model_name)
            links = [*place.links, *([trace.Link(compiled)] if compiled else [])]
            span = self.write_tree(tree, place._replace(links=links))
        self._parents.note_a_record()
        return trace.set_span_in_context(span)

    def _write_in_call(
        self, tree: SpanTree, call_id: str, reserved: Reservation | None = None
    ) -> trace.Span:
        place = reserved or self.reserve(call_id)
        call = None if parents.span_in(place.parent).is_valid else self._calls.get(call_id)
        if call and call.first:  # Another span of the call has ended since this one began.
            place = place._replace(parent=call.first)
        span = self.write_tree(tree, place)
        if call and not call.first:
            call.first = trace.set_span_in_context(trace.NonRecordingSpan(span.get_span_context()))
        return span

    def write_tree(self, tree: SpanTree, place: Reservation) -> trace.Span:
        with span_ids.choosing(place.ids):
            span = self._tracer.start_span(
                tree.name,
                place.parent,
                attributes=tree.attributes,
                links=place.links,
                start_time=tree.start_ns,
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
                    self.write_tree(child, Reservation(context))
        span.end(tree.end_ns)
        return span


def _remember(recent: dict[str, Value], key: str, value: Value) -> None:
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > _REMEMBERED:
        recent.pop(next(iter(recent)), None)
