"""SDK providers that export nothing themselves: they hand over OTLP requests when asked."""

import secrets
import threading
from collections.abc import Callable

from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.metrics import (
    AlignedHistogramBucketExemplarReservoir,
    AlwaysOffExemplarFilter,
    AlwaysOnExemplarFilter,
    Counter,
    ExemplarFilter,
    ExemplarReservoir,
    Histogram,
    MeterProvider,
    ObservableGauge,
    TraceBasedExemplarFilter,
)
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.metrics.view import View
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import (
    ALWAYS_OFF,
    ALWAYS_ON,
    ParentBased,
    Sampler,
    TraceIdRatioBased,
)

from trt_otel.export.messages import Request, metrics_of, points_of
from trt_otel.export.resource import Identity
from trt_otel.telemetry.limits import Limits

_EXEMPLAR_FILTERS: dict[str, Callable[[], ExemplarFilter]] = {
    "trace_based": TraceBasedExemplarFilter,
    "always_on": AlwaysOnExemplarFilter,
    "always_off": AlwaysOffExemplarFilter,
}


def sampler(name: str, share: float) -> Sampler:
    root = name.removeprefix("parentbased_")
    chosen = {"always_on": ALWAYS_ON, "always_off": ALWAYS_OFF}.get(root, TraceIdRatioBased(share))
    return chosen if root == name else ParentBased(chosen)


def values_of(snapshot: Request) -> list[float]:
    """Equal for two snapshots of a process that differ only in their times."""
    return [
        point.count if metric.HasField("histogram") else point.as_int or point.as_double
        for metric in metrics_of(snapshot)
        for point in points_of(metric)
    ]


class SpanBuffer(SpanProcessor):
    def __init__(
        self, identity: Identity, sampler: Sampler, limits: SpanLimits | None = None
    ) -> None:
        self._identity = identity
        self._ended = _PerThread()
        self.provider = TracerProvider(
            sampler,
            Resource.get_empty(),
            shutdown_on_exit=False,
            id_generator=_UnseededIds(),
            span_limits=limits,
        )
        self.provider.add_span_processor(self)

    def on_end(self, span: ReadableSpan) -> None:
        self._ended.spans.append(span)

    def take(self) -> Request | None:
        """The spans that this thread has ended since it last asked: one whole compilation."""
        spans, self._ended.spans = self._ended.spans, []
        if not spans:
            return None
        request = encode_spans(spans)
        for group in request.resource_spans:
            group.resource.CopyFrom(self._identity.resource)
        return request


class MetricBuffer:
    def __init__(self, identity: Identity, exemplar_filter: str) -> None:
        self._identity = identity
        # The SDK's own cap on series must stay above ours, also when the user raises those.
        caps = Limits.from_environment()
        series = max(2000, 20 * caps.models, caps.fallback_series + 500)
        self._reader = InMemoryMetricReader(
            cardinality_limits=dict.fromkeys((Counter, Histogram, ObservableGauge), series)
        )
        self.provider = MeterProvider(
            metric_readers=[self._reader],
            resource=Resource.get_empty(),
            exemplar_filter=_EXEMPLAR_FILTERS[exemplar_filter](),
            views=[View(instrument_type=Counter, exemplar_reservoir_factory=_keep_the_last)],
            shutdown_on_exit=False,
        )

    def take(self) -> Request | None:
        """The process's totals so far, so that a later snapshot makes up for a lost one."""
        data = self._reader.get_metrics_data()
        if data is None:
            return None
        request = encode_metrics(data)
        for group in request.resource_metrics:
            group.resource.CopyFrom(self._identity.resource)
        return request


def _keep_the_last(_: object) -> Callable[..., ExemplarReservoir]:
    """A counter's default reservoir draws from `random`, and would shift the program's numbers."""
    return lambda **_: AlignedHistogramBucketExemplarReservoir(boundaries=())


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.spans: list[ReadableSpan] = []


class _UnseededIds(IdGenerator):
    """The SDK's ids come from `random`: jobs that seed it alike would share their trace ids."""

    def generate_span_id(self) -> int:
        return secrets.randbits(64) or 1

    def generate_trace_id(self) -> int:
        return secrets.randbits(128) or 1

    def is_trace_id_random(self) -> bool:
        return True
