"""Writes a finished compilation as a span tree, with the times that were recorded."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import islice

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import Status, StatusCode, Tracer
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from trt_otel import environment
from trt_otel.records import Compilation, Fallback, Phase, reasons
from trt_otel.telemetry import attributes, limits, schema
from trt_otel.telemetry.attributes import Attributes


class SpanWriter:
    def __init__(self, tracer: Tracer, caps: limits.Limits) -> None:
        self._tracer = tracer
        self._caps = caps

    def write(self, compilation: Compilation) -> Context:
        """Returns a context that holds the root span, for exemplars."""
        root_attributes, kept = self._with_pairs(
            attributes.of_compilation(compilation), compilation.fallbacks
        )
        root = self._tracer.start_span(
            schema.COMPILE_SPAN,
            _parent(),
            attributes=root_attributes,
            start_time=compilation.start_ns,
        )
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

    def write_recompile_limit(self, model: str, location: str, reason: str) -> None:
        file, _, line = location.rpartition(":")
        values = {
            schema.MODEL_NAME: limits.label(model),
            schema.FILE: file,
            schema.LINE: int(line),
            schema.RECOMPILE_REASON: reason,
        }
        self._tracer.start_span(
            schema.RECOMPILE_LIMIT_SPAN, _parent(), attributes=attributes.tidy(values)
        ).end()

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
