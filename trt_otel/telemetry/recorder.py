"""Sends what the hooks saw to a tracer, a meter and the log."""

from collections.abc import Callable

from opentelemetry import metrics, trace
from opentelemetry.context import Context

from trt_otel import __version__, guards
from trt_otel.records import Compilation, Event
from trt_otel.telemetry import schema, summary
from trt_otel.telemetry.limits import Limits
from trt_otel.telemetry.metrics import MetricWriter
from trt_otel.telemetry.spans import SpanWriter


class Recorder:
    """The session's sink. `deliver` runs after each event, before it returns to the user."""

    def __init__(
        self,
        tracer_provider: trace.TracerProvider | None = None,
        meter_provider: metrics.MeterProvider | None = None,
        deliver: Callable[[], object] | None = None,
    ) -> None:
        self.providers = (tracer_provider, meter_provider)
        self._deliver = deliver
        self._caps = Limits.from_environment()
        self._spans: list[SpanWriter] = []
        self._metrics: list[MetricWriter] = []
        self._add(tracer_provider, meter_provider)

    def add_global_providers(self) -> None:
        """Also writes to the application's providers, from whenever it sets them."""
        self._add(None, None)

    def write(self, event: Event) -> None:
        context = Context()
        for spans in self._spans:
            with guards.guard("spans"):
                written = spans.write(event)
                # Exemplars point to the application's trace, if it keeps one.
                if not isinstance(trace.get_current_span(written), trace.NonRecordingSpan):
                    context = written
        for counts in self._metrics:
            with guards.guard("metrics"):
                counts.write(event, context)
        with guards.guard("summary"):
            summary.log(event)
        failure = event.failure if isinstance(event, Compilation) else None
        # After a signal, the process may end with no exit handler run.
        if self._deliver or (failure and failure.category == "interrupted"):
            self.flush()

    def flush(self) -> None:
        (self._deliver or self._flush_application_providers)()

    def error(self, hook: str) -> None:
        for counts in self._metrics:
            counts.write_error(hook)

    def _add(
        self,
        tracer_provider: trace.TracerProvider | None,
        meter_provider: metrics.MeterProvider | None,
    ) -> None:
        tracer = trace.get_tracer(schema.SCOPE, __version__, tracer_provider)
        meter = metrics.get_meter(schema.SCOPE, __version__, meter_provider)
        self._spans.append(SpanWriter(tracer, self._caps))
        self._metrics.append(MetricWriter(meter, self._caps))

    def _flush_application_providers(self) -> None:
        tracer_provider, meter_provider = self.providers
        for provider in (
            tracer_provider or trace.get_tracer_provider(),
            meter_provider or metrics.get_meter_provider(),
        ):
            if flush := getattr(provider, "force_flush", None):
                flush(2000)
