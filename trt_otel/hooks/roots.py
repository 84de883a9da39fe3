"""Decides whether a call is a compilation of its own, or a part of the one that is running."""

from typing import Any

from trt_otel.analysis import source
from trt_otel.hooks import lifecycle, stack
from trt_otel.hooks.draft import Draft, current
from trt_otel.hooks.hook import Call, Steps
from trt_otel.runtime import guards


def as_root(call: Call, frontend: str, model: Any, inner: Steps | None = None) -> Steps:
    """Records the call as a compilation of its own."""
    draft = Draft(frontend, stack.caller(), source.class_name(model))
    draft.builds_engines = frontend not in ("partitioner", "fx")
    with lifecycle.started(draft):
        _advance(inner, draft)
        yield
        _advance(inner, draft)
        lifecycle.finish(draft, call.raise_instead or call.error)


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
