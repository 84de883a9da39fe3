"""Times a process's imports, and notes them and its other steps for the launcher.

Every Python child of `trt-otel run` loads this module, so it imports next to nothing.
"""

import _weakref
import os
import sys
import time

FILE = "job-phases"  # A line for each: name, subject, pid, start, end and error, between tabs.
_LEAST_NS = 50_000_000


def note(folder: str, name: str, subject: str, start_ns: int, end_ns: int, error: str = "") -> None:
    """Raises `OSError`."""
    fields = (name, subject, os.getpid(), start_ns, end_ns, error)
    line = "\t".join(" ".join(str(field).split()) for field in fields) + "\n"
    with open(os.path.join(folder, FILE), "ab") as file:
        file.write(line.encode(errors="replace"))


class ImportTimer:
    """A finder that finds nothing. A wrapped loader would show in tracebacks and warnings.

    An import ends when Python drops that module's lock.
    """

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._locks = getattr(sys.modules.get("_frozen_importlib"), "_module_locks", {})
        self._outermost: object = None

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if self._outermost is None and (held := self._locks.get(name)) and (lock := held()):
            start_ns = time.time_ns()
            self._outermost = _weakref.ref(lock, lambda _: self._end(name, start_ns))

    def _end(self, name: str, start_ns: int) -> None:
        self._outermost, end_ns = None, time.time_ns()
        session = getattr(sys.modules.get("trt_otel.runtime.session"), "session", None)
        if end_ns - start_ns >= _LEAST_NS and not (session and session.in_progress):
            try:  # noqa: SIM105 (contextlib takes a millisecond to import)
                note(self._folder, "import", name.partition(".")[0], start_ns, end_ns)
            except OSError:
                pass
