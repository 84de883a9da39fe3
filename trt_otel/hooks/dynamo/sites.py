"""Publishes each place that Dynamo keeps from the compiler, once.

A break in a helper is seen first from its caller, which runs the helper in Python. Dynamo then
compiles the helper on its own, and only that shows whether it resumes there or gives up. Until
then the site waits.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from types import CodeType
from typing import NamedTuple

from trt_otel.analysis import untraced
from trt_otel.analysis.untraced import SiteCause
from trt_otel.control import forbidding
from trt_otel.hooks.dynamo import calls, reuse
from trt_otel.hooks.dynamo.frame import Frame
from trt_otel.hooks.dynamo.memory import memory
from trt_otel.nogpu import mode
from trt_otel.records import UntracedSite
from trt_otel.runtime import events, guards, naming, stack
from trt_otel.runtime.session import session
from trt_otel.runtime.stack import Location
from trt_otel.runtime.text import function_name

_MOST_WAITING = 64


class _Waiting(NamedTuple):
    """A site that is not published yet."""

    site: UntracedSite
    root_name: str
    backend: object
    in_a_helper: bool = False


def at_a_break(frame: Frame, found: untraced.Break, *, resumed: bool, runs: CodeType) -> None:
    """The frame has been compiled up to this break, or given up because of it.

    `runs` is the code that stands for the frame from now on.
    """
    depth = found.depth
    causes = untraced.causes(found, resumed=resumed)
    in_a_helper = depth is not None and depth > frame.inlined_depth
    place, _ = _line_of(found)
    key = (place, found.root_name)
    if not in_a_helper:
        memory.causes_by_line[key] = causes
        _take(lambda each: (each.site.file, each.site.line) == place and _is_provisional(each))

    def publish_for(model: Frame, *, inherited: bool = True) -> None:
        # If the helper has been compiled before, Dynamo will not compile it again.
        known = memory.causes_by_line.get(key) if in_a_helper and resumed else None
        waits = in_a_helper and not known and not inherited
        for why in known or causes:
            why = untraced.inherited(why) if inherited and depth is None else why
            site = _site(model, why, *_line_of(found), approximate=depth is None)
            waiting = _Waiting(site, found.root_name, model.backend, waits)
            if _is_provisional(waiting) or not calls.is_ours(model.backend):
                memory.waiting_sites[:] = [*memory.waiting_sites[-_MOST_WAITING:], waiting]
            else:
                _publish(waiting)

    publish_for(frame, inherited=False)
    reuse.remember(runs, frame, publish_for)


def at_the_limit(frame: Frame) -> None:
    """The limit is the function's, so it holds for every model that has compiled the function."""
    site = _of_the_frame(frame, untraced.at_the_limit(frame.recompile_reason))

    def publish_for(model: Frame) -> None:
        name, version = model.name_and_version
        own = replace(site, model_name=name, model_version=version, call_id=model.call.id)
        events.publish(replace(own, time_ns=time.time_ns()))

    if calls.is_ours(frame.backend):
        publish_for(frame)
    for name, version in reuse.models_that_compiled(frame):
        events.publish(replace(site, model_name=name, model_version=version))
    reuse.remember(frame.code, frame, publish_for)


def switched_off(frame: Frame, setting: str) -> None:
    """Dynamo passes over every frame, and this is the model's first."""
    _publish(_Waiting(_of_the_frame(frame, untraced.switched_off(setting)), "", None), always=True)


def _of_the_frame(frame: Frame, why: SiteCause) -> UntracedSite:
    function = "" if frame.is_wrapper else frame.own_code.co_name
    return _site(frame, why, frame.location, function, approximate=frame.is_wrapper)


def _line_of(found: untraced.Break) -> tuple[Location, str]:
    """The line and its function. For a break inside torch, it is the line that led there."""
    if found.depth is None:
        return stack.caller(), ""
    holder = found.stack[found.depth]
    return (holder.filename, holder.lineno or 0), holder.name


def of_the_model(class_name: str, why: SiteCause) -> None:
    """Dynamo will see nothing of the model that the caller has just given to `torch.compile`."""
    _publish(_Waiting(_bare_site(class_name, why, stack.caller()), "", None), always=True)


def are_waiting() -> bool:
    """Those of another backend wait for good, unless it turns out to call Torch-TensorRT's."""
    return any(calls.is_ours(waiting.backend) for waiting in memory.waiting_sites)


def before_a_frame(code: CodeType) -> None:
    """Once the caller resumes, or another call begins, no helper will have its turn."""
    resuming = untraced.is_resumed(code.co_name)
    call_id = calls.current().id
    _stop_waiting(lambda waiting: resuming or waiting.site.call_id != call_id)


def after_a_frame(code: CodeType) -> None:
    """Dynamo may have passed the helper over, or a backend may have turned out to be ours."""
    lines = {(code.co_filename, code.co_name, line) for _, _, line in code.co_lines()}
    _stop_waiting(
        lambda w: (w.site.file, w.site.function, w.site.line) in lines or not _is_provisional(w)
    )


def _release_all() -> None:
    """For a helper that raised, or that Dynamo had compiled before we were watching."""
    with guards.guard("graph_break"):
        _stop_waiting(lambda _: True)


def _stop_waiting(is_due: Callable[[_Waiting], bool]) -> None:
    for waiting in _take(lambda waiting: is_due(waiting) and calls.is_ours(waiting.backend)):
        _publish(waiting)


def _is_provisional(waiting: _Waiting) -> bool:
    return waiting.in_a_helper and waiting.site.reason == untraced.GRAPH_BREAK


def _take(wanted: Callable[[_Waiting], bool]) -> list[_Waiting]:
    taken = [waiting for waiting in memory.waiting_sites if wanted(waiting)]
    memory.waiting_sites[:] = [each for each in memory.waiting_sites if each not in taken]
    return taken


def _site(
    frame: Frame, why: SiteCause, place: Location, function: str, *, approximate: bool
) -> UntracedSite:
    return replace(
        _bare_site(frame.class_name, why, place),
        approximate=approximate,
        function=function_name(function),
        call_id=frame.call.id,
        dry_run=calls.is_dry_run(frame.compiler),
    )


def _bare_site(class_name: str, why: SiteCause, place: Location) -> UntracedSite:
    name, version = naming.chosen_model()
    return UntracedSite(
        model_name=name or class_name or "unknown",
        model_version=version,
        reason=why.reason,
        cause=why.cause,
        full_cause=why.full_cause,
        file=place[0],
        line=place[1],
        detail=why.detail,
        remedy=why.remedy,
        time_ns=time.time_ns(),
        no_gpu=mode.current is not None,
    )


def _publish(waiting: _Waiting, *, always: bool = False) -> None:
    site = waiting.site
    line = (site.model_name, site.model_version, site.location)
    first_on_its_line = session.is_first("site", line)
    first_of_its_kind = session.is_first("site", line, waiting.root_name)
    # Breaks inside torch or the standard library are all consequences of the line that went there.
    if not always and site.approximate and not first_on_its_line:
        return
    if first_of_its_kind or site.reason != untraced.GRAPH_BREAK:
        events.publish(site)
        forbidding.warn_of(site)


session.before_flush(_release_all)
