"""OTLP JSON Lines files, one for each process and signal, and the launcher's copy of the spans."""

import sys
import threading
from pathlib import Path

from trt_otel import __version__
from trt_otel.export import disk, messages, providers
from trt_otel.export.resource import DEFAULT_SERVICE, SERVICE, Identity
from trt_otel.records import Event
from trt_otel.runtime import guards
from trt_otel.settings import environment, standard_variables
from trt_otel.settings.standard_variables import TRACES
from trt_otel.settings.variables import Limits
from trt_otel.storage.lines import LOST_SUFFIX
from trt_otel.telemetry import schema
from trt_otel.telemetry.spans import SpanWriter

# Beside the metrics of a process that had another route for them, for `trt-otel send`.
EXPORTED_SUFFIX = ".exported"


def append(
    directory: Path, owner: str, request: messages.Request, *, exported: bool = False
) -> None:
    """Adds one whole line, or raises `OSError`.

    If spans are lost, an empty `.lost` file says so to whoever reads the folder. It needs no room.
    """
    signal = messages.signal_of(request)
    path = directory / f"{signal}-{owner}.jsonl"
    try:
        directory.mkdir(parents=True, exist_ok=True)
        if exported:
            path.with_suffix(EXPORTED_SUFFIX).touch()
        disk.append(path, messages.to_line(request))
    except OSError:
        if signal == TRACES:
            note_loss(directory, owner)
        raise


def note_loss(directory: Path, owner: str) -> None:
    """Says that the process has a trace which is not in its file."""
    path = directory / f"{TRACES}-{owner}.jsonl"
    with guards.ignoring(OSError):
        directory.mkdir(parents=True, exist_ok=True)
        path.with_suffix(LOST_SUFFIX).touch()
        return
    # Not even a file can be made. A torn line says the same, and may fit in the last block.
    with guards.ignoring(OSError):
        disk.append(path, b"{\n", create=False)


class FullCopy:
    """Writes every span with every attribute. No `OTEL_*` variable can thin it out."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._appending = threading.RLock()
        self._identity = Identity(
            {SERVICE: environment.text("OTEL_SERVICE_NAME") or DEFAULT_SERVICE}
        )
        self.owner = self._identity.id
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
                append(self._directory, self.owner, self._providers.encode(signal, spans))
