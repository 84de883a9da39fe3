"""Sends what the hooks saw to a tracer, a meter and the log."""

from collections.abc import Callable

from opentelemetry import metrics, trace
from opentelemetry.context import Context

from trt_otel import __version__, events
from trt_otel.records import Compilation
from trt_otel.telemetry import schema, summary
from trt_otel.telemetry.limits import Limits
from trt_otel.telemetry.metrics import MetricWriter
from trt_otel.telemetry.spans import SpanWriter


class Recorder:
    """The `events.Sink`. `deliver` runs after each compilation, before it returns to the user."""

    def __init__(
        self,
        tracer_provider: trace.TracerProvider | None = None,
        meter_provider: metrics.MeterProvider | None = None,
        deliver: Callable[[], object] | None = None,
    ) -> None:
        caps = Limits.from_environment()
        self.providers = (tracer_provider, meter_provider)
        self._deliver = deliver
        self._spans = SpanWriter(trace.get_tracer(schema.SCOPE, __version__, tracer_provider), caps)
        self._metrics = MetricWriter(
            metrics.get_meter(schema.SCOPE, __version__, meter_provider), caps
        )

    def compilation(self, compilation: Compilation) -> None:
        context = Context()
        with events.guard("spans"):
            context = self._spans.write(compilation)
        with events.guard("metrics"):
            self._metrics.write(compilation, context)
        with events.guard("summary"):
            summary.log(compilation)
        if self._deliver:
            self._deliver()
        elif compilation.failure and compilation.failure.category == "interrupted":
            self._flush_application_providers()

    def recompile_limit(self, model: str, location: str, reason: str) -> None:
        self._spans.write_recompile_limit(model, location, reason)
        self._metrics.write_recompile_limit(model)
        if self._deliver:
            self._deliver()

    def error(self, hook: str) -> None:
        self._metrics.write_error(hook)

    def _flush_application_providers(self) -> None:
        """A signal is about to end the process, and no exit handler will run."""
        tracer_provider, meter_provider = self.providers
        for provider in (
            tracer_provider or trace.get_tracer_provider(),
            meter_provider or metrics.get_meter_provider(),
        ):
            if flush := getattr(provider, "force_flush", None):
                flush(2000)
