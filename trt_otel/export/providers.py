"""SDK providers that export nothing themselves: they hand over OTLP requests when asked."""

import inspect
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from opentelemetry.trace import SpanContext

from trt_otel import __version__
from trt_otel.export import descendants, messages
from trt_otel.export.messages import Request
from trt_otel.export.resource import Identity
from trt_otel.settings import standard_variables
from trt_otel.settings.standard_variables import LOGS, METRICS, TRACES
from trt_otel.settings.variables import Limits
from trt_otel.telemetry import logs, schema, span_ids
from trt_otel.telemetry.trees import SpanTree

with standard_variables.tidied():  # Importing the SDK raises if a limit is malformed.
    from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk import metrics, trace
    from opentelemetry.sdk.metrics import export as readers
    from opentelemetry.sdk.metrics.view import View
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import sampling
    from opentelemetry.sdk.trace.id_generator import IdGenerator
    from opentelemetry.sdk.util.instrumentation import InstrumentationScope

_EXEMPLAR_FILTERS: dict[str, Callable[[], metrics.ExemplarFilter]] = {
    "trace_based": metrics.TraceBasedExemplarFilter,
    "always_on": metrics.AlwaysOnExemplarFilter,
    "always_off": metrics.AlwaysOffExemplarFilter,
}


def sampler(name: str, share: float = 1.0) -> sampling.Sampler:
    """One of the samplers that the specification names."""
    root = name.removeprefix("parentbased_")
    fixed = {"always_on": sampling.ALWAYS_ON, "always_off": sampling.ALWAYS_OFF}
    chosen = fixed.get(root) or sampling.TraceIdRatioBased(share)
    return chosen if root == name else sampling.ParentBased(chosen)


class Providers:
    """Makes one process's providers, and encodes what they have recorded.

    Only other packages' exporters read the providers' own resource. Ours is read later.
    The `others` of each method are those exporters, behind their processors or readers.
    """

    def __init__(self, identity: Identity, *, with_resource: bool = False) -> None:
        self._identity = identity
        self._resource = Resource(identity.attributes if with_resource else {})
        self._resources: dict[str, Any] = {}  # Encoded, by signal.
        self._ended = _PerThread()
        self._reader: readers.InMemoryMetricReader | None = None

    def tracer_provider(
        self, sampler: sampling.Sampler, others: Sequence[Any] = (), *, limited: bool = True
    ) -> trace.TracerProvider:
        """Unless it is `limited`, no `OTEL_*` variable can thin its spans out."""
        unlimited = None if limited else trace.SpanLimits(*[trace.SpanLimits.UNSET] * 8)
        provider = trace.TracerProvider(
            sampler,
            self._resource,
            shutdown_on_exit=False,
            id_generator=_UnseededIds(),
            span_limits=unlimited,
        )
        provider._disabled &= limited  # OTEL_SDK_DISABLED has no public override.
        for processor in (_Collector(self._ended), *others):
            provider.add_span_processor(processor)
        return provider

    def meter_provider(self, exemplar_filter: str, others: Sequence[Any]) -> metrics.MeterProvider:
        """Ours reads deltas, so that a collection takes only the series that changed."""
        summed = (metrics.Counter, metrics.Histogram)
        deltas = dict.fromkeys(summed, readers.AggregationTemporality.DELTA)
        options: dict[str, Any] = {"preferred_temporality": deltas}
        # Newer releases cap the series. That must stay above our caps, also if they are raised.
        if "cardinality_limits" in inspect.signature(readers.InMemoryMetricReader).parameters:
            caps = Limits.from_environment()
            series = max(2000, 20 * caps.models, caps.fallback_series + 500)
            kinds = (*summed, metrics.ObservableGauge)
            options["cardinality_limits"] = dict.fromkeys(kinds, series)
        self._reader = readers.InMemoryMetricReader(**options)
        # We collect after each record, so only another reader needs an exemplar for each bucket.
        one_exemplar = (metrics.ObservableGauge, *(summed[:1] if others else summed))
        return metrics.MeterProvider(
            metric_readers=[self._reader, *others],
            resource=self._resource,
            exemplar_filter=_EXEMPLAR_FILTERS[exemplar_filter](),
            views=[
                View(instrument_type=kind, exemplar_reservoir_factory=_keep_last)
                for kind in one_exemplar
            ],
            shutdown_on_exit=False,
        )

    def logger_provider(self, others: Sequence[Any]) -> Any:
        """Imports the logs SDK, which most jobs never need."""
        sdk = logs.module("opentelemetry.sdk.{}logs")
        provider = sdk.LoggerProvider(self._resource, shutdown_on_exit=False)
        for processor in (_Collector(self._ended), *others):
            provider.add_log_record_processor(processor)
        return provider

    def adopt(self, parent: SpanContext, trees: Iterable[SpanTree]) -> None:
        """Keeps a span's descendants, which `encode` adds. They reach no other exporter."""
        self._ended.by_signal.setdefault(TRACES, []).append(_Adopted(parent.span_id, list(trees)))

    def has(self, signal: str) -> bool:
        """Whether `take` would give any of it."""
        return signal in self._ended.by_signal

    def take(self) -> dict[str, list[Any]]:
        """The spans and log records of this thread since it last asked: one whole event."""
        taken, self._ended.by_signal = self._ended.by_signal, {}
        return taken

    def take_deltas(self) -> Request | None:
        """What was counted since the last call, and every gauge."""
        data = self._reader and self._reader.get_metrics_data()
        return self.encode(METRICS, data) if data else None

    def encode(self, signal: str, recorded: Any) -> Request:
        """Takes what `take` gave for `signal`."""
        if signal == LOGS:
            encoder = logs.module("opentelemetry.exporter.otlp.proto.common.{}log_encoder")
            request = encoder.encode_logs(recorded)
        else:
            request = _encode_traces(recorded) if signal == TRACES else encode_metrics(recorded)
        for group in messages.groups_of(request):
            group.resource.CopyFrom(self._encoded_resource(signal))
        return request

    def encode_below(self, root: SpanContext, trees: Iterable[SpanTree]) -> Request:
        """The descendants of a span that has not ended."""
        scope = InstrumentationScope(schema.SCOPE, __version__)
        carrier = trace.ReadableSpan("", root, resource=self._resource, instrumentation_scope=scope)
        request = self.encode(TRACES, [carrier, _Adopted(root.span_id, list(trees))])
        del messages.spans_of(request)[0]
        return request

    def _encoded_resource(self, signal: str) -> Any:
        if signal not in self._resources:
            # The official encoder has no public way in for a resource alone.
            resource = Resource(self._identity.attributes_for(signal))
            carrier = trace.ReadableSpan("", SpanContext(1, 1, is_remote=False), resource=resource)
            self._resources[signal] = encode_spans([carrier]).resource_spans[0].resource
        return self._resources[signal]


def limits_phases() -> bool:
    """Whether a variable has the SDK cut what the span of a phase holds."""
    limits = trace.SpanLimits()
    return limits.max_span_attribute_length is not None or (limits.max_span_attributes or 0) < 128


class _Adopted(NamedTuple):
    parent_id: int
    trees: list[SpanTree]


def _encode_traces(recorded: list[Any]) -> Request:
    request = encode_spans([each for each in recorded if not isinstance(each, _Adopted)])
    adopted = dict(each for each in recorded if isinstance(each, _Adopted))
    spans = messages.spans_of(request)
    for parent in list(spans):
        descendants.add(spans, parent, adopted.get(int.from_bytes(parent.span_id, "big"), ()))
    return request


def _keep_last(_: object) -> Callable[..., metrics.ExemplarReservoir]:
    """The default reservoir draws from `random`, and would shift the program's numbers."""
    return lambda **_: metrics.AlignedHistogramBucketExemplarReservoir(boundaries=())


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.by_signal: dict[str, list[Any]] = {}


class _Collector(trace.SpanProcessor):
    """A processor of log records too."""

    def __init__(self, ended: _PerThread) -> None:
        self._ended = ended

    def on_end(self, span: trace.ReadableSpan) -> None:
        self._ended.by_signal.setdefault(TRACES, []).append(span)

    def on_emit(self, record: Any) -> None:
        self._ended.by_signal.setdefault(LOGS, []).append(record)

    emit = on_emit  # Its name in older releases.

    def enabled(self, *_: Any, **__: Any) -> bool:
        return True

    def force_flush(self, timeout_millis: int = 0) -> bool:
        return True


class _UnseededIds(IdGenerator):
    """The SDK's come from `random`, and cannot be chosen beforehand."""

    def generate_span_id(self) -> int:
        return span_ids.for_the_next_span().span_id

    def generate_trace_id(self) -> int:
        return span_ids.for_the_next_span().trace_id

    def is_trace_id_random(self) -> bool:
        return True
