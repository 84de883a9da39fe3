"""SDK providers that export nothing themselves: they hand over OTLP requests when asked."""

import secrets
import threading

from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import Sampler

from trt_otel.export.messages import Request
from trt_otel.export.resource import Identity


class SpanSource(SpanProcessor):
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


class MetricSource:
    def __init__(self, identity: Identity) -> None:
        self._identity = identity
        self._reader = InMemoryMetricReader()
        self.provider = MeterProvider(
            metric_readers=[self._reader], resource=Resource.get_empty(), shutdown_on_exit=False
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


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.spans: list[ReadableSpan] = []


class _UnseededIds(IdGenerator):
    """The SDK's ids come from `random`: jobs that seed it alike would share their trace ids."""

    def generate_span_id(self) -> int:
        return secrets.randbits(64) or 1

    def generate_trace_id(self) -> int:
        return secrets.randbits(128) or 1
