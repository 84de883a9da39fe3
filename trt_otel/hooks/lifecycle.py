"""Starts and ends drafts, and tells a compilation of its own from a part of the running one."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from trt_otel.analysis import source
from trt_otel.analysis.failures.wreck import LeftRunning
from trt_otel.hooks import hook, result, source_lines, termination
from trt_otel.hooks.draft import Draft, current
from trt_otel.hooks.hook import Call, Steps
from trt_otel.nogpu import mode
from trt_otel.records import Compilation
from trt_otel.runtime import events, guards, stack
from trt_otel.runtime.session import session


class SIGTERM(BaseException):
    """Never raised. It is what the record of a terminated compilation gives as its error."""


@contextmanager
def started(draft: Draft) -> Iterator[None]:
    """Makes it the current one. `finish` publishes it; without that, it is dropped."""
    draft.blind = hook.fit.blind
    draft.graph.whole_stacks = source_lines.whole_stacks
    draft.graph.no_gpu = mode.current is not None
    with _terminator.watching():
        token = current.set(draft)
        try:
            events.start(draft)
            draft.timeline.on_open = partial(events.advance, draft)
            yield
        finally:
            current.reset(token)
            events.end(draft)
            source_lines.origins.stop_for(draft)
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


def _finish_all(why: BaseException) -> None:
    for draft in list(session.in_progress):
        if isinstance(draft, Draft):
            with guards.guard("sigterm"):
                finish(draft, why)


_terminator = termination.LastWords(lambda: _finish_all(SIGTERM("The process was told to end")))
# A daemon thread's compile would otherwise be found later, and taken for a killed one.
session.before_exit(lambda: _finish_all(LeftRunning("The process ended before the compile did")))


def as_root(call: Call, frontend: str, model: Any, inner: Steps | None = None) -> Steps:
    """Records the call as a compilation of its own."""
    draft = Draft(frontend, stack.caller(), source.class_name(model))
    draft.builds_engines = frontend not in ("partitioner", "fx")
    with started(draft):
        _advance(inner, draft)
        yield
        _advance(inner, draft)
        finish(draft, call.raise_instead or call.error)


def _advance(inner: Steps | None, draft: Draft) -> None:
    """A fault in the inner hook must not cost the compilation its root."""
    try:
        if inner is not None:
            next(inner, None)
    except Exception as error:
        draft.blind = True
        guards.report_fault("root", error)


def joins_current() -> bool:
    """Whether an outer entry point is calling, rather than a pass or a converter of the user's."""
    draft = current.get()
    return draft is not None and not draft.timeline.stack and not draft.finished


def joined_or_root(call: Call, frontend: str, model: Any, inner: Steps) -> Steps:
    """Runs `inner` in the current compilation, or else in one of its own."""
    yield from inner if joins_current() else as_root(call, frontend, model, inner)
