"""Writes each finished record as a span or a span tree, with the times that were recorded."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from typing import TypeVar

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import Status, StatusCode, Tracer
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from trt_otel.records import Compilation, Event, Fallback, Phase, Profile, UntracedSite, reasons
from trt_otel.settings import environment
from trt_otel.telemetry import attributes, limits, schema
from trt_otel.telemetry.attributes import Attributes

Value = TypeVar("Value")

_REMEMBERED = 256  # Calls and models, whose later spans join or link to their earlier ones.


class SpanWriter:
    def __init__(self, tracer: Tracer, caps: limits.Limits) -> None:
        self._tracer = tracer
        self._caps = caps
        self._first_of_call: dict[str, Context] = {}
        self._latest_of_model: dict[str, trace.SpanContext] = {}

    def write(self, event: Event) -> Context:
        """Returns a context that holds the event's own span, for exemplars and log records."""
        if isinstance(event, Compilation):
            return self._write_compilation(event)
        if isinstance(event, UntracedSite):
            return self._write_site(event)
        compiled = self._latest_of_model.get(event.model_name)
        span = self._tracer.start_span(
            schema.PROFILE_SPAN if isinstance(event, Profile) else schema.SAVE_SPAN,
            _parent(),
            attributes=attributes.of_record(event),
            links=[trace.Link(compiled)] if compiled else (),
            start_time=event.start_ns,
        )
        for row in event.pytorch[: self._caps.span_events] if isinstance(event, Profile) else ():
            span.add_event(schema.OPERATOR_TIME_EVENT, attributes.of_record(row), event.end_ns)
        span.end(event.end_ns)
        return trace.set_span_in_context(span)

    def _write_compilation(self, compilation: Compilation) -> Context:
        values, kept = self._with_pairs(
            attributes.of_compilation(compilation), compilation.fallbacks
        )
        call_id = compilation.dynamo.call_id if compilation.dynamo else ""
        root = self._start(schema.COMPILE_SPAN, values, compilation.start_ns, call_id)
        _remember(self._latest_of_model, compilation.model_name, root.get_span_context())
        context = trace.set_span_in_context(root)
        if root.is_recording():
            for fallback in kept:
                event = attributes.of_fallback(fallback)
                root.add_event(schema.FALLBACK_EVENT, event, compilation.end_ns)
            if compilation.failure:
                root.set_status(Status(StatusCode.ERROR, limits.text(compilation.failure.message)))
            for phase in compilation.phases:
                self._write_phase(phase, context)
        root.end(compilation.end_ns)
        return context

    def _write_site(self, site: UntracedSite) -> Context:
        values = attributes.of_record(site)
        values |= {schema.KIND: site.kind, schema.FALLBACK_HAS_PREFIX + site.reason: True}
        span = self._start(schema.UNTRACED_SPAN, values, site.time_ns, site.call_id)
        span.end(site.time_ns)
        if site.reason == "recompile_limit":
            older = {
                schema.MODEL_NAME: site.model_name,
                schema.FILE: site.file,
                schema.LINE: site.line,
                schema.RECOMPILE_REASON: site.detail,
            }
            self._start(
                schema.RECOMPILE_LIMIT_SPAN, attributes.tidy(older), site.time_ns, site.call_id
            ).end(site.time_ns)
        return trace.set_span_in_context(span)

    def _start(self, name: str, values: Attributes, start_ns: int, call_id: str) -> trace.Span:
        """The first span of a call is the parent of the rest, unless it has a parent itself.

        Nothing of ours runs when the call ends, so no span could cover the whole of it.
        """
        outer = _parent()
        alone = not trace.get_current_span(outer).get_span_context().is_valid
        parent = self._first_of_call.get(call_id) if alone else outer
        span = self._tracer.start_span(name, parent, attributes=values, start_time=start_ns)
        if call_id and alone and parent is None:
            first = trace.NonRecordingSpan(span.get_span_context())
            _remember(self._first_of_call, call_id, trace.set_span_in_context(first))
        return span

    def _write_phase(self, phase: Phase, parent: Context) -> None:
        values = attributes.of_phase(phase)
        if phase.partition:
            values, _ = self._with_pairs(values, phase.partition.fallbacks)
        span = self._tracer.start_span(
            _span_name(phase.name, phase.step), parent, attributes=values, start_time=phase.start_ns
        )
        if phase.error_type:
            span.set_status(StatusCode.ERROR)
        if phase.children:
            context = trace.set_span_in_context(span)
            for child in phase.children:
                self._write_phase(child, context)
        span.end(phase.end_ns)

    def _with_pairs(
        self, values: Attributes, fallbacks: Sequence[Fallback]
    ) -> tuple[Attributes, list[Fallback]]:
        """Adds as many pairs as fit. SDKs differ in what they drop, so we never let them."""
        room = max(0, self._caps.span_attributes - 1)  # One is for the count of omitted pairs.
        values = dict(islice(values.items(), room))
        ranked = sorted(fallbacks, key=lambda fallback: fallback.rank)
        kept = ranked[: min(room - len(values), self._caps.span_events)]
        return values | attributes.of_pairs(kept, len(ranked) - len(kept)), kept


def _remember(recent: dict[str, Value], key: str, value: Value) -> None:
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > _REMEMBERED:
        recent.pop(next(iter(recent)), None)


@lru_cache(maxsize=512)
def _span_name(phase: str, step: str) -> str:
    return schema.SPAN_PREFIX + phase + (f".{reasons.slug(step)}" if step else "")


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
