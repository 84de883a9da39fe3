"""Writes the journal of each running compilation. A folder that refuses it never fails a job."""

import itertools
import os
import threading
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import msgspec

from trt_otel.export import disk
from trt_otel.runtime import guards, process_memory
from trt_otel.runtime.phase_timeline import OpenPhase
from trt_otel.runtime.session import Running, session
from trt_otel.storage import journal
from trt_otel.storage.lines import RUNNING_SUFFIX
from trt_otel.telemetry import codec
from trt_otel.telemetry.span_ids import SpanIds

_LOOK_INTERVAL_NS = 50_000_000  # Between two readings of the memory.

_encode = msgspec.json.Encoder().encode
_numbers = itertools.count()
_files: weakref.WeakSet[IO[bytes]] = weakref.WeakSet()


class JournalWriter:
    """`owner` is the id of the process, and `header` has the other fields of a header."""

    def __init__(
        self, running: Running, folder: Path, owner: str, ids: SpanIds, **header: Any
    ) -> None:
        self._running = running
        self._path = folder / f"compile-{owner}-{next(_numbers)}{RUNNING_SUFFIX}"
        self._open: list[OpenPhase] = []  # Those that the journal says are.
        self._lock = threading.RLock()
        self._file: IO[bytes] | None = None
        self._is_full = False
        self._next_look_ns = 0
        try:
            self._start(ids, header)
        except OSError as error:
            self._is_full = (
                True  # If there is a file, it still tells of a compile that never ended.
            )
            guards.raise_if_from_a_signal_handler(error)
            if session.is_first("journal", folder):
                guards.logger.info("A killed compile would leave no journal: %s", error)
        else:
            self.note()

    def note(self, sent: Sequence[int] = ()) -> None:
        """Adds what has begun and ended since the last call, from any thread."""
        with self._lock:
            if self._file is None or self._is_full:
                return
            timeline, noted = self._running.timeline, self._open
            stack, entry = timeline.stack[:], journal.Entry(timeline.now(), sent=sent)
            while noted and (end_ns := noted[-1].end_ns) is not None:
                entry.ended += (end_ns,)
                del noted[-1]
            # If the compiling thread has moved on meanwhile, it is about to note that itself.
            if stack[: (depth := len(noted))] == noted:
                for phase in stack[depth:]:
                    if phase.end_ns is None:
                        noted += (phase,)
                        entry.began += ((phase.name, phase.step, phase.start_ns),)
            if entry.time_ns >= self._next_look_ns:  # Most phases take under a millisecond.
                self._next_look_ns = entry.time_ns + _LOOK_INTERVAL_NS
                entry.peak_bytes, entry.dry_run = process_memory.peak_bytes(), self._running.dry_run
            line = _encode(entry) + b"\n"
            self._is_full = True  # Later entries would make no sense without the whole of this one.
            try:
                self._is_full = self._file.write(line) < len(line)
            except OSError as error:
                guards.raise_if_from_a_signal_handler(error)

    def close(self) -> None:
        with self._lock:
            file, self._file = self._file, None
            # Before the lock goes, or a reader would find it killed. Windows needs it closed.
            is_gone = file is None or disk.remove(self._path)
            with guards.ignoring(OSError):
                file and file.close()
            if not is_gone:
                disk.remove(self._path)

    def _start(self, ids: SpanIds, others: dict[str, Any]) -> None:
        outline = self._running.outline()
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._file = self._path.open("xb", buffering=0)
        _files.add(self._file)
        header = journal.Header(
            start_ns=outline.start_ns,
            attributes=codec.attributes_of(outline),
            machine=journal.this_machine() if journal.hold(self._file, wait=True) else "",
            pid=os.getpid(),
            trace_id=f"{ids.trace_id:032x}",
            span_id=f"{ids.span_id:016x}",
            **others,
        )
        line = _encode(header) + b"\n"
        while line:
            line = line[self._file.write(line) :]


def _leave_them_to_the_parent() -> None:
    """A forked child that kept a lock would make its dead parent look alive."""
    for file in list(_files):
        file.close()


session.after_fork(_leave_them_to_the_parent)
