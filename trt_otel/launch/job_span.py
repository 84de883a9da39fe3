"""Exports the span that a command's compiles go under."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from opentelemetry import trace

from trt_otel import __version__
from trt_otel.export import resource
from trt_otel.export.pipeline import Pipeline
from trt_otel.export.sampling import Sampling
from trt_otel.launch import job_time, shared_folder
from trt_otel.records.job import Job
from trt_otel.runtime import guards
from trt_otel.settings import environment, routes, standard_variables
from trt_otel.settings.standard_variables import TRACES
from trt_otel.settings.variables import Limits
from trt_otel.storage.recording import Recording
from trt_otel.telemetry import parents, schema, span_ids, trees
from trt_otel.telemetry.spans import Reservation, SpanWriter


class JobInProgress:
    """It starts no thread before `end`, since that would take signals meant for the command."""

    def __init__(self, command: Sequence[str], folder: Path, chosen: routes.Settings) -> None:
        self.record: Job | None = None
        self._command, self._folder = command, folder
        # A configuration file takes the place of these routes, in the command's processes alone.
        own = (r for r in chosen.routes if not (chosen.config_file and r.yields_to_application))
        self._settings = replace(chosen, routes=tuple(r for r in own if r.signal == TRACES))
        outer = parents.JobSpan.going_to(self._settings.trace_destination)
        parent, links = parents.Parents(outer).choose()
        ids = span_ids.fresh(parents.span_in(parent).trace_id)
        self._reserved = Reservation(parent, ids, links)
        self._context = trace.SpanContext(*ids, is_remote=False)
        with guards.guard("launcher"), standard_variables.tidied():  # It may be another package's.
            self._context = Sampling(self._settings).context_of(self._reserved, Job.SPAN)
        self._start_ns = time.time_ns()
        self._open_until_ns = self._start_ns + int(parents.JOB_SECONDS * 1e9)
        self._has_ended = False

    @property
    def variable(self) -> dict[str, str]:
        """What tells the command's processes of the span."""
        span = parents.JobSpan(
            parents.as_header(trace.set_span_in_context(trace.NonRecordingSpan(self._context))),
            self._open_until_ns,
            self._settings.trace_destination,
            environment.text("TRACEPARENT") or "",
        )
        return {parents.JOB_VARIABLE: str(span)}

    @property
    def is_overdue(self) -> bool:
        return not self._has_ended and time.time_ns() > self._open_until_ns

    def end(self, exit_code: int | None, seen: Recording) -> None:
        """Only the first call counts."""
        if self._has_ended:
            return
        self._has_ended = True
        with guards.guard("launcher"):
            job = job_time.record(self._command, self._start_ns, exit_code, self._folder, seen)
            self.record = job
            if job and self._context.trace_flags.sampled and shared_folder.was_joined(self._folder):
                self._export(job, seen)
                self.record = replace(job, trace_id=f"{self._context.trace_id:032x}")

    def _export(self, job: Job, seen: Recording) -> None:
        attributes = resource.configured_attributes()
        if trial := next((graph for graph in seen.compilations if graph.no_gpu), None):
            attributes |= {schema.NO_GPU: True, schema.GPU: trial.gpu}
        pipeline = Pipeline(self._settings, attributes)
        try:
            with standard_variables.tidied():
                tracer = pipeline.tracer_provider.get_tracer(schema.SCOPE, __version__)
            caps = Limits.from_environment()
            SpanWriter(tracer, caps, pipeline.adopt).write_tree(trees.of(job, caps), self._reserved)
            pipeline.deliver()
        finally:
            pipeline.close()
