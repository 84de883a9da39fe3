"""Keeps our faults away from the user's job, and never takes their exception for our fault."""

import logging
import os
import signal
import threading
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from traceback import walk_tb
from types import FrameType

from trt_otel.runtime.session import session
from trt_otel.runtime.text import printable

logger = logging.getLogger("trt_otel")

_counting = threading.local()
# The launcher's warnings, so that the command's processes do not repeat them.
_WARNED = "_TRT_OTEL_WARNED"


def _escape_arguments(record: logging.LogRecord) -> bool:
    """A model's name or a file's must not forge a line of the log, or drive the terminal."""
    if isinstance(record.args, tuple):
        record.args = tuple(
            printable(str(each)) if isinstance(each, str | Exception) else each
            for each in record.args
        )
    return True


logger.addFilter(_escape_arguments)


def warn_once(problems: Iterable[str]) -> None:
    """Logs each problem with a setting."""
    for problem in problems:
        inherited = _checksum(problem) in os.environ.get(_WARNED, "")
        if session.is_first("variable", problem) and not inherited:
            logger.warning("trt_otel: %s", problem)


def as_warned(problems: Iterable[str]) -> dict[str, str]:
    """The variable that tells child processes that these have been logged."""
    return {_WARNED: ",".join(map(_checksum, problems))}


def _checksum(problem: str) -> str:
    return f"{zlib.crc32(problem.encode(errors='replace')):08x}"


@contextmanager
def guard(hook: str) -> Iterator[None]:
    """Reports an exception in the block as a fault of `hook`, and goes on."""
    try:
        yield
    except Exception as error:
        report_fault(hook, error)


@contextmanager
def ignoring(*kinds: type[Exception]) -> Iterator[None]:
    """`contextlib.suppress` for the main thread, where a time limit's `TimeoutError` can land."""
    try:
        yield
    except kinds as error:
        raise_if_from_a_signal_handler(error)


def report_fault(hook: str, error: Exception) -> None:
    """Counts a fault every time and logs it once a hook."""
    raise_if_from_a_signal_handler(error)
    if session.is_first("fault", hook):
        logger.warning(
            "trt_otel's %r hook failed. The compile is not affected, but its telemetry may be "
            "incomplete. Further faults in this hook are only counted.",
            hook,
            exc_info=error,
        )
    count_error(hook)


def count_error(hook: str) -> None:
    if session.sink is None or getattr(_counting, "active", False):
        return
    _counting.active = True
    try:
        with guard("telemetry"):
            session.sink.error(hook)
    finally:
        _counting.active = False


def raise_if_from_a_signal_handler(error: BaseException) -> None:
    """The user's handler runs inside whatever code the signal interrupts, ours included.

    A time limit may raise any class of exception, so only where it was raised can tell.
    """
    if threading.current_thread() is not threading.main_thread():
        return
    cause: BaseException | None = error
    for _ in range(8):  # Libraries may have wrapped it on the way up, as requests does twice.
        if cause is None:
            return
        if any(_is_signal_handler(frame) for frame, _ in walk_tb(cause.__traceback__)):
            raise cause
        # Any other context may be the user's exception, passing by while we record it.
        wrapped = (each for each in cause.args if each is cause.__context__)
        cause = cause.__cause__ or next(wrapped, None)


def _is_signal_handler(frame: FrameType) -> bool:
    handlers = map(signal.getsignal, signal.valid_signals())
    if any(getattr(handler, "__code__", None) is frame.f_code for handler in handlers):
        return True
    # It may have been put away since, or be a partial. Python gave it the interrupted frame, as
    # it does a trace function, and a signal's number.
    given = [v for x in frame.f_locals.values() for v in (x if type(x) is tuple else (x,))]
    is_numbered = any(isinstance(value, int) for value in given)
    return is_numbered and frame.f_back is not None and any(v is frame.f_back for v in given)
