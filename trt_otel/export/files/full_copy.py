"""The copy of the spans from which the launcher reports."""

import sys
import threading
from pathlib import Path

from trt_otel import __version__
from trt_otel.export import providers
from trt_otel.export.files.appending import append
from trt_otel.export.resource import DEFAULT_SERVICE, SERVICE, Identity
from trt_otel.records import Event
from trt_otel.settings import environment, standard_variables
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
        self._providers = providers.Providers(self._identity)
        with standard_variables.tidied():
            tracers = self._providers.tracer_provider(providers.sampler("always_on"), limited=False)
            tracer = tracers.get_tracer(schema.SCOPE, __version__)
        self._writer = SpanWriter(
            tracer,
            Limits(span_attributes=sys.maxsize, span_events=sys.maxsize),
            self._providers.adopt,
        )

    def write(self, event: Event) -> None:
        """Raises `OSError` if the line cannot be written."""
        self._writer.write(event)
        for signal, spans in self._providers.take().items():
            with self._appending:
                append(self._directory, self._identity.id, self._providers.encode(signal, spans))
