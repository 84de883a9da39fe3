"""Starts and ends drafts."""

from collections.abc import Iterator
from contextlib import contextmanager

from trt_otel.hooks import lines, result, termination
from trt_otel.hooks.draft import Draft, current
from trt_otel.nogpu import mode
from trt_otel.records import Compilation
from trt_otel.runtime import events, guards
from trt_otel.runtime.session import session


class SIGTERM(BaseException):
    """Never raised. It is what the record of a terminated compilation gives as its error."""


@contextmanager
def started(draft: Draft) -> Iterator[None]:
    """Makes it the current one. `finish` publishes it; without that, it is dropped."""
    draft.blind = session.blind
    draft.graph.whole_stacks = session.whole_stacks
    draft.graph.no_gpu = mode.current is not None
    draft.graph.caveats = session.no_gpu_guesses = {}
    with _terminator.watching():
        token = current.set(draft)
        session.in_progress[draft] = None
        try:
            yield
        finally:
            session.in_progress.pop(draft, None)
            current.reset(token)
            lines.origins.stop_for(draft)
            draft.release()


def finish(draft: Draft, error: BaseException | None) -> Compilation | None:
    """Returns the record, unless it had been published already."""
    if draft.finished:
        return None
    draft.finished = True
    token = current.set(None)  # A callback may compile something of its own.
    try:
        with _terminator.postponed():
            session.in_progress.pop(draft, None)
            events.publish(record := result.compilation(draft, error))
            return record
    finally:
        current.reset(token)


def _finish_all() -> None:
    for draft in list(session.in_progress):
        if isinstance(draft, Draft):
            with guards.guard("sigterm"):
                finish(draft, SIGTERM("The process was told to end"))


_terminator = termination.LastWords(_finish_all)
