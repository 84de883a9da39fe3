"""The copy of the spans from which the launcher reports."""

import sys
import threading
from pathlib import Path

from opentelemetry.sdk.trace import SpanLimits
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from trt_otel import __version__, environment
from trt_otel.export.files.appending import append
from trt_otel.export.providers import SpanBuffer
from trt_otel.export.resource import DEFAULT_SERVICE, SERVICE, Identity
from trt_otel.records import Event
from trt_otel.telemetry import schema
from trt_otel.telemetry.limits import Limits
from trt_otel.telemetry.spans import SpanWriter


class FullCopy:
    """Writes every span with every attribute. No `OTEL_*` variable can thin it out."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._appending = threading.RLock()
        self._identity = Identity(
            {SERVICE: environment.text("OTEL_SERVICE_NAME") or DEFAULT_SERVICE}
        )
        self._source = SpanBuffer(self._identity, ALWAYS_ON, SpanLimits(*[SpanLimits.UNSET] * 8))
        self._source.provider._disabled = False  # OTEL_SDK_DISABLED has no public override.
        self._writer = SpanWriter(
            self._source.provider.get_tracer(schema.SCOPE, __version__),
            Limits(span_attributes=sys.maxsize, span_events=sys.maxsize),
        )

    def write(self, event: Event) -> None:
        self._writer.write(event)
        if request := self._source.take():
            with self._appending:
                append(self._directory, self._identity, request)
