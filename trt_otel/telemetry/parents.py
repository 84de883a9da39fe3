"""Which span a record goes under: the active one, the job's, or the one in `TRACEPARENT`."""

import time
from typing import NamedTuple

from opentelemetry import context, trace
from opentelemetry.context import Context
from opentelemetry.trace import SpanContext
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from trt_otel.runtime import guards
from trt_otel.settings import environment

# How `trt-otel run` describes its span to the command. It is not for users to set.
JOB_VARIABLE = "_TRT_OTEL_JOB"
# Past either of these a record starts a trace of its own, so that a server's trace has an end.
JOB_SECONDS = 4 * 3600
JOB_RECORDS = 500  # Of each process.


class JobSpan(NamedTuple):
    """The launcher's span. Its variable is these fields, with a space between them."""

    traceparent: str
    open_until_ns: int
    destination: str  # A checksum of where the launcher sends it.
    inherited: str  # The launcher's own `TRACEPARENT`.

    def __str__(self) -> str:
        return " ".join(map(str, self))

    @classmethod
    def going_to(cls, destination: str) -> "JobSpan | None":
        """None unless it goes there too, since a trace would otherwise lack its root."""
        with guards.ignoring(ValueError):
            parent, until, there, *rest = (environment.text(JOB_VARIABLE) or "").split(" ", 3)
            if there == destination:
                return cls(parent, int(until), there, "".join(rest))
        return None


class Parents:
    """Chooses for the records of one process."""

    def __init__(self, job: JobSpan | None = None) -> None:
        self._job = job
        self._room = JOB_RECORDS

    def note_a_record(self) -> None:
        self._room -= 1

    def choose(self) -> tuple[Context, list[trace.Link]]:
        """The parent, which may hold no span, and a link to a job that it is too late to join."""
        active, job = context.get_current(), self._job
        if span_in(active).is_valid:
            return active, []
        traceparent = environment.text("TRACEPARENT") or ""
        if job is None or traceparent != job.inherited:  # The command has chosen another parent.
            return from_header(traceparent), []
        in_the_job = from_header(job.traceparent)
        if self._room > 0 and time.time_ns() < job.open_until_ns:
            return in_the_job, []
        return Context(), [trace.Link(span_in(in_the_job))]


def span_in(parent: Context) -> SpanContext:
    return trace.get_current_span(parent).get_span_context()


def from_header(traceparent: str) -> Context:
    if not traceparent:
        return Context()
    state = environment.text("TRACESTATE") or ""
    carrier = {"traceparent": traceparent.lower(), "tracestate": state}
    return TraceContextTextMapPropagator().extract(carrier)


def as_header(parent: Context) -> str:
    carrier: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(carrier, parent)
    return carrier.get("traceparent", "")
