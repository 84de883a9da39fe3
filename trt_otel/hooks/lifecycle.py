"""Starts and ends drafts."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from trt_otel.hooks import hook, lines, result, termination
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
    draft.blind = hook.fit.blind
    draft.graph.whole_stacks = lines.whole_stacks
    draft.graph.no_gpu = mode.current is not None
    draft.graph.caveats = mode.guesses = {}
    with _terminator.watching():
        token = current.set(draft)
        try:
            events.start(draft)
            draft.timeline.on_open = partial(events.advance, draft)
            yield
        finally:
            current.reset(token)
            events.end(draft)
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
            events.end(draft, record := result.compilation(draft, error))
            return record
    finally:
        current.reset(token)


def _finish_all() -> None:
    for draft in list(session.in_progress):
        if isinstance(draft, Draft):
            with guards.guard("sigterm"):
                finish(draft, SIGTERM("The process was told to end"))


_terminator = termination.LastWords(_finish_all)
