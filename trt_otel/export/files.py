"""OTLP JSON Lines files: one per process and signal."""

import os
import sys
import threading
from collections.abc import Iterable
from pathlib import Path

from opentelemetry.sdk.trace import SpanLimits
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from trt_otel import __version__, environment
from trt_otel.export import messages
from trt_otel.export.resource import DEFAULT_SERVICE, SERVICE, Identity
from trt_otel.export.sources import SpanSource
from trt_otel.records import Event
from trt_otel.telemetry import schema
from trt_otel.telemetry.limits import Limits
from trt_otel.telemetry.spans import SpanWriter


def append(directory: Path, identity: Identity, request: messages.Request) -> Path:
    """Adds one whole line or none, and hands it to the system, where it survives a kill."""
    line = messages.to_line(request)
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"{messages.signal_of(request)}-{identity.id}.jsonl"
    with open(path, "ab", buffering=0) as file:
        start = file.tell()
        try:
            while line:
                line = line[file.write(line) :]
        except OSError:
            file.truncate(start)  # Or the next line would be joined to this one's stump.
            raise
    return path


def write_compilations(compilations: Iterable[Event], directory: str | os.PathLike[str]) -> None:
    """Writes the spans to a new file in `directory`, whatever the sampler and the caps say."""
    copy = FullCopy(Path(directory))
    for compilation in compilations:
        copy.write(compilation)


class FullCopy:
    """Writes every span with every attribute. No `OTEL_*` variable can thin it out."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._appending = threading.RLock()
        self._identity = Identity(
            {SERVICE: environment.text("OTEL_SERVICE_NAME") or DEFAULT_SERVICE}
        )
        self._source = SpanSource(self._identity, ALWAYS_ON, SpanLimits(*[SpanLimits.UNSET] * 8))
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
