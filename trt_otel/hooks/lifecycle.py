"""Starts and ends drafts, also when the process is told to end."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from trt_otel import events, guards
from trt_otel.hooks import result
from trt_otel.hooks.draft import Draft, current
from trt_otel.session import session


class SIGTERM(BaseException):
    """Never raised. It is what the record of a terminated compilation gives as its error."""


# Whether an essential hook did not fit.
blind = False

_finishing = False
_terminated_meanwhile = False


@contextmanager
def started(draft: Draft) -> Iterator[None]:
    """Makes it the current one. `finish` publishes it; without that, it is dropped."""
    draft.blind = blind
    handles_sigterm = _take_sigterm()
    token = current.set(draft)
    session.in_progress[draft] = None
    try:
        yield
    finally:
        session.in_progress.pop(draft, None)
        current.reset(token)
        draft.release()
        if handles_sigterm and signal.getsignal(signal.SIGTERM) is _on_sigterm:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def finish(draft: Draft, error: BaseException | None) -> None:
    if draft.finished:
        return
    draft.finished = True
    token = current.set(None)  # A callback may compile something of its own.
    try:
        with _sigterm_postponed():
            session.in_progress.pop(draft, None)
            events.publish(result.compilation(draft, error))
    finally:
        current.reset(token)


def _take_sigterm() -> bool:
    """Only in place of the default, which would end the process with nothing recorded.

    A handler of the user's own either returns, or raises through our hooks like any error.
    """
    if not _on_main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        return False
    signal.signal(signal.SIGTERM, _on_sigterm)
    return True


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextmanager
def _sigterm_postponed() -> Iterator[None]:
    """The handler runs on the main thread, where it would wait for locks that this holds."""
    global _finishing, _terminated_meanwhile
    if not _on_main_thread() or _finishing:
        yield
        return
    _finishing = True
    try:
        yield
    finally:
        _finishing = False
        if _terminated_meanwhile:
            _terminated_meanwhile = False
            _on_sigterm(signal.SIGTERM, None)


def _on_sigterm(number: int, frame: FrameType | None) -> None:
    global _terminated_meanwhile
    if _finishing:
        _terminated_meanwhile = True
        return
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # A second one ends the process at once.
    try:
        for draft in list(session.in_progress):
            if isinstance(draft, Draft):
                with guards.guard("sigterm"):
                    finish(draft, SIGTERM("The process was told to end"))
    finally:
        os.kill(os.getpid(), signal.SIGTERM)
