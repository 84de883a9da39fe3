"""Lets something be recorded before SIGTERM ends the process, and changes nothing else about it."""

import ctypes
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

# `signal.getsignal` knows only the handlers that Python installed. This asks the system.
_system_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(
    ("PyOS_getsig", ctypes.pythonapi)
)


class LastWords:
    """Runs `record` on a SIGTERM that would have ended the process, and then lets it end."""

    def __init__(self, record: Callable[[], None]) -> None:
        self._record = record
        self._postponing = False
        self._came_meanwhile = False

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Stands in for the default action alone.

        A handler of the user's own either returns, or raises through our hooks like any error. For
        process 1, the first of a container, the default is to go on.
        """
        if not _on_main_thread() or os.getpid() == 1 or _system_handler(signal.SIGTERM):
            yield
            return
        signal.signal(signal.SIGTERM, self._on_sigterm)
        pythons = _system_handler(signal.SIGTERM)
        try:
            yield
        finally:
            untouched = _system_handler(signal.SIGTERM) == pythons
            if untouched and signal.getsignal(signal.SIGTERM) == self._on_sigterm:
                signal.signal(signal.SIGTERM, signal.SIG_DFL)

    @contextmanager
    def postponed(self) -> Iterator[None]:
        """The handler runs on the main thread, where it would wait for locks that this holds."""
        if not _on_main_thread() or self._postponing:
            yield
            return
        self._postponing = True
        try:
            yield
        finally:
            self._postponing = False
            if self._came_meanwhile:
                self._came_meanwhile = False
                self._on_sigterm(signal.SIGTERM, None)

    def _on_sigterm(self, number: int, frame: FrameType | None) -> None:
        if self._postponing:
            self._came_meanwhile = True
            return
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # A second one ends the process at once.
        try:
            self._record()
        finally:
            os.kill(os.getpid(), signal.SIGTERM)


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
