"""Sends what the hooks saw to tracers, meters, loggers and Python's log."""

import time
from functools import partial
from typing import Any, NamedTuple, Protocol

from opentelemetry import metrics, trace
from opentelemetry.context import Context

from trt_otel import __version__
from trt_otel.records import Compilation, Event
from trt_otel.runtime import guards
from trt_otel.runtime.session import Running, Stage, session
from trt_otel.settings import standard_variables, variables
from trt_otel.settings.standard_variables import LOGS, METRICS, TRACES
from trt_otel.settings.variables import Limits
from trt_otel.telemetry import application, log_lines, logs, randomness, schema
from trt_otel.telemetry.metrics import MetricWriter
from trt_otel.telemetry.parents import JobSpan
from trt_otel.telemetry.spans import Adopter, Reservation, SpanWriter


class Live(Protocol):
    """Shows a compilation while it runs, and keeps it through a kill."""

    def begin(self, running: Running, reserved: Reservation) -> None: ...
    def advance(self, running: Running) -> None: ...
    def end(self, running: Running) -> None: ...


class Delivery(Protocol):
    """What `configure()` adds to a pair of providers."""

    adopt: Adopter | None
    job: JobSpan | None

    @property
    def logger_provider(self) -> Any:
        """None if log records have no route."""

    @property
    def live(self) -> Live: ...

    def deliver(self) -> None:
        """Runs after each event, before it returns to the user."""

    def flush(self) -> None:
        """Waits longer, because the process may be about to end."""


class _Writers(NamedTuple):
    spans: SpanWriter
    metrics: MetricWriter


class Recorder:
    """The session's sink. With a `delivery`, it writes to the application's providers as well."""

    def __init__(
        self,
        tracer_provider: trace.TracerProvider | None = None,
        meter_provider: metrics.MeterProvider | None = None,
        delivery: Delivery | None = None,
        *,
        heir: bool = False,
    ) -> None:
        """An `heir` writes for a dead process, so the compilations of this one are not its own."""
        self._running = list if heir else session.running
        self.providers = (tracer_provider, meter_provider)
        self.delivery = delivery
        self._caps = Limits.from_environment()
        self._timeout = 0.0 if delivery else variables.delivery_timeout()
        self._logs: list[logs.LogWriter] = []
        guards.warn_once(standard_variables.fatal_to_the_sdk().values())
        self._reserved: dict[Running, Reservation] = {}
        self._own = self._writers(tracer_provider, meter_provider, delivery)
        self._applications = self._writers(None, None, None) if delivery else None
        if standard_variables.logs_are_wanted():
            self._logs.append(logs.LogWriter(lambda: delivery and delivery.logger_provider))
            self._logs.append(logs.LogWriter(lambda: application.providers().get(LOGS)))

    def follow(self, running: Running, stage: Stage) -> None:
        """With an application's providers alone, only the gauge shows a running compilation."""
        if self.delivery is None:
            return
        if stage == "advanced":
            self.delivery.live.advance(running)
        elif stage == "started":
            self._reserved[running] = reserved = self._own.spans.reserve(running.call_id)
            self.delivery.live.begin(running, reserved)
        elif self._reserved.pop(running, None):
            self.delivery.live.end(running)

    def write(self, event: Event, running: Running | None = None) -> None:
        """Writes the event's spans, counts and log records, and delivers them."""
        self.record(event, self._reserved.get(running) if running else None)
        with guards.guard("summary"):
            log_lines.log(event)
        failure = event.failure if isinstance(event, Compilation) else None
        # After a signal, the process may end with no exit handler run.
        if failure and failure.category == "interrupted":
            self.flush()
        elif self.delivery:
            self.delivery.deliver()

    @randomness.of_our_own()
    def record(self, event: Event, reserved: Reservation | None) -> None:
        """Writes it to the providers, and leaves the delivery to the caller."""
        context = Context()
        for writers in self._in_use(TRACES):
            with guards.guard("spans"):
                written = writers.spans.write(event, reserved if writers is self._own else None)
                # Exemplars and log records point to the application's trace, if it keeps one.
                unsampled = isinstance(trace.get_current_span(written), trace.NonRecordingSpan)
                if not (unsampled and context):
                    context = written
        for writers in self._in_use(METRICS):
            with guards.guard("metrics"):
                writers.metrics.write(event, context)
        for records in self._logs:
            with guards.guard("logs"):
                records.write(event, context)

    def flush(self) -> None:
        """Returns within the delivery timeout."""
        if self.delivery:
            self.delivery.flush()
            return
        given = zip((TRACES, METRICS), self.providers, strict=True)
        providers = application.providers() | {signal: one for signal, one in given if one}
        flushers = [
            application.Flusher(partial(provider.force_flush, int(self._timeout * 1000)))
            for provider in providers.values()
            if hasattr(provider, "force_flush")
        ]
        deadline = time.monotonic() + self._timeout
        for flusher in flushers:
            flusher.request()
        for flusher in flushers:
            flusher.wait(deadline)

    def error(self, hook: str) -> None:
        """Counts a fault of ours, or of a callback."""
        with randomness.of_our_own():
            for writers in self._in_use(METRICS):
                writers.metrics.write_error(hook)

    def _in_use(self, signal: str) -> list[_Writers]:
        if self._applications and signal in application.providers():
            return [self._own, self._applications]
        return [self._own]

    def _writers(
        self,
        tracer_provider: trace.TracerProvider | None,
        meter_provider: metrics.MeterProvider | None,
        delivery: Delivery | None,
    ) -> _Writers:
        # The API's placeholders follow whatever provider the application sets later.
        found = application.global_providers()
        with standard_variables.tidied():
            tracers = tracer_provider or found[TRACES]
            meters = meter_provider or found[METRICS]
            tracer = tracers.get_tracer(schema.SCOPE, __version__)
            meter = meters.get_meter(schema.SCOPE, __version__)
        adopt, job = (delivery.adopt, delivery.job) if delivery else (None, None)
        return _Writers(
            SpanWriter(tracer, self._caps, adopt, job),
            MetricWriter(meter, self._caps, self._running),
        )
