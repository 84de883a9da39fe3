"""Shows on a terminal how far a long compile has got.

The status takes the bottom row, which is kept out of the scrolling region meanwhile, as apt does.
So the program's own output, from Python or from C++, never meets it.
"""

import os
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from trt_otel.records import Progress
from trt_otel.report import units
from trt_otel.runtime import events, guards
from trt_otel.runtime.session import session

QUIET_SECONDS = 3.0
_INTERVAL_SECONDS = 0.25

_SAVE, _RESTORE = "\x1b7", "\x1b8"
_MAKE_ROOM = "\x1bD\x1b[A"  # Down a row and up again: it scrolls only from the bottom row.


def show() -> None:
    """Starts watching, once, if standard error is a terminal."""
    if not _on_a_terminal() or not session.is_first("progress"):
        return
    status = _StatusLine(sys.stderr.fileno())
    # At once, and not at the next tick: the process may end before there is one.
    events.on_compilation(lambda _: status.clear())
    session.at_exit(status.clear)
    threading.Thread(target=status.watch, name="trt_otel progress", daemon=True).start()


def describe(running: Sequence[Progress]) -> str:
    """The longest-running compilation, or nothing if all are young."""
    oldest = max(running, key=lambda progress: progress.elapsed_seconds, default=None)
    if oldest is None or oldest.elapsed_seconds < QUIET_SECONDS:
        return ""
    minutes, seconds = divmod(int(oldest.elapsed_seconds), 60)
    step = f" ({oldest.step})" if oldest.step else ""
    others = f", and {len(running) - 1} more" if len(running) > 1 else ""
    return f"{minutes}:{seconds:02} compiling {oldest.model_name}: {oldest.phase}{step}{others}"


def _on_a_terminal() -> bool:
    try:
        return os.isatty(sys.stderr.fileno()) and os.environ.get("TERM") != "dumb"
    except (AttributeError, OSError, ValueError):  # Replaced, closed or absent.
        return False


class _StatusLine:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._pid = os.getpid()
        self._lock = threading.RLock()  # A signal handler may end a compile inside `clear`.
        self._row = 0  # The row that it holds, if any.
        self._text = ""

    def watch(self) -> None:
        # An OSError means that the terminal has gone.
        with guards.guard("progress"), suppress(OSError):
            while True:
                time.sleep(_INTERVAL_SECONDS)
                with self._lock:
                    self._draw(describe(session.running()))

    def clear(self) -> None:
        if os.getpid() != self._pid:  # A forked child has the lock's state, but not the row.
            return
        with self._lock, guards.ignoring(OSError):
            row, self._row = self._row, 0
            if row:
                self._write(f"{_SAVE}\x1b[r\x1b[{row};1H\x1b[2K{_RESTORE}")

    def _draw(self, text: str) -> None:
        columns, rows = os.get_terminal_size(self._descriptor)
        if not text or rows != self._row:
            self.clear()
        if text and rows > 2 and (text, rows) != (self._text, self._row):
            self._row, self._text = rows, text
            # Wrapping is off while it is written, since a character may be two columns wide.
            line = f"\x1b[?7l\x1b[2m{units.printable(text)[: columns - 1]}\x1b[0m\x1b[?7h"
            region = f"\x1b[1;{rows - 1}r"
            self._write(f"{_MAKE_ROOM}{_SAVE}{region}\x1b[{rows};1H\x1b[2K{line}{_RESTORE}")

    def _write(self, text: str) -> None:
        os.write(self._descriptor, text.encode())
