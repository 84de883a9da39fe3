"""Exports the compilations of processes that were killed, from their journals."""

import errno
import os
import time
from collections.abc import Iterable
from pathlib import Path

from trt_otel.export import disk
from trt_otel.export.pipeline import Pipeline
from trt_otel.export.resource import Heir
from trt_otel.runtime import guards
from trt_otel.settings import routes
from trt_otel.storage import journal
from trt_otel.storage.lines import KILLED_SUFFIX
from trt_otel.telemetry import parents
from trt_otel.telemetry.recorder import Recorder
from trt_otel.telemetry.span_ids import SpanIds
from trt_otel.telemetry.spans import Reservation

_MOST_KEPT = 100  # Journals that have been exported, in one folder.


def export_all(chosen: routes.Settings) -> None:
    """Starts no further export once the delivery timeout has passed. The next job does those."""
    deadline = time.monotonic() + chosen.delivery_timeout
    for path in journal.unexported(chosen.directory):
        with guards.guard("recovery"), guards.ignoring(OSError):
            if export(path, chosen) and time.monotonic() > deadline:
                return


def export(path: Path, chosen: routes.Settings) -> bool:
    """False if it is running, or is for another process. `OSError` if it cannot be marked as done.

    The journal stays under another name, so that a report of the folder shows the compilation
    wherever it was sent.
    """
    try:
        with path.open("r+b") as file:
            journal.hold(file, wait=False)
            found = journal.read(path, [], is_ours=True)
            if found is None or found.compilation.failure is None:
                return False
            if found.header.has_endpoint and not chosen.has_endpoint:  # It would reach nobody.
                return False
            if not os.access(path.parent, os.W_OK):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
            _deliver(found, chosen)
            path.replace(path.with_suffix(KILLED_SUFFIX))
    except (BlockingIOError, FileNotFoundError):
        return False
    _drop_the_oldest(path.parent.glob(f"compile-*{KILLED_SUFFIX}"))
    return True


def _deliver(found: journal.Journal, chosen: routes.Settings) -> None:
    header = found.header
    ids = SpanIds(int(header.trace_id, 16), int(header.span_id, 16))
    pipeline = Pipeline(chosen, header.resource, Heir)
    try:
        pipeline.live.sent |= found.sent
        recorder = Recorder(pipeline.tracer_provider, pipeline.meter_provider, pipeline, heir=True)
        recorder.record(
            found.compilation, Reservation(parents.from_header(header.traceparent), ids)
        )
        pipeline.deliver()
    finally:
        pipeline.close()


def _drop_the_oldest(paths: Iterable[Path]) -> None:
    with guards.ignoring(OSError):
        for path in sorted(paths, key=os.path.getmtime)[:-_MOST_KEPT]:
            disk.remove(path)
