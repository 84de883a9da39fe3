"""Gives a model what Dynamo made earlier of code that it shares with another.

Dynamo decides once for each function, whatever the model or even the backend. For a later model it
skips the same function, or runs the same graph, and says nothing.
"""

import time
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from types import CodeType

from trt_otel.analysis import untraced
from trt_otel.hooks.dynamo import calls
from trt_otel.hooks.dynamo.frame import Frame
from trt_otel.hooks.dynamo.memory import memory
from trt_otel.records import Compilation, Phase
from trt_otel.runtime import events, stack


@dataclass
class _Decision:
    code: "weakref.ref[CodeType]"  # Rewritten code would keep its compiled graph alive.
    call_id: str
    publish_for: Callable[[Frame], None]
    follower: "_Decision | None" = None


class Graphs:
    """The compilations of one frame, and the names and versions of the models that have them."""

    def __init__(self, frame: Frame) -> None:
        self._records = [replace(record, phases=()) for record in frame.records]
        self.models = {(record.model_name, record.model_version) for record in frame.records}

    def publish_for(self, model: Frame) -> None:
        if model.name_and_version not in self.models:
            self.models.add(model.name_and_version)
            for record in self._records:
                events.publish(_reused(record, model))


def remember(code: CodeType, frame: Frame, publish_for: Callable[[Frame], None]) -> None:
    """`code` is what runs from now on: the function itself, or what Dynamo rewrote it to."""
    call_id = frame.call.id if calls.is_ours(frame.backend) else ""
    decision = _Decision(weakref.ref(code), call_id, publish_for)
    memory.decisions[id(code)] = decision
    if not frame.records and (before := _sole_way_to(frame)):
        before.follower = decision


def forget(code: CodeType) -> None:
    """Dynamo is looking at this code again, so what it had decided about it is gone."""
    memory.decisions.pop(id(code), None)


def publish_inherited(frame: Frame) -> None:
    """The model has got this far through the functions that are on the stack."""
    if memory.decisions and calls.is_ours(frame.backend):
        publish_decisions(frame, (caller.f_code for caller in stack.frames()))


def publish_decisions(frame: Frame, codes: Iterable[CodeType]) -> None:
    for code in codes:  # By identity, since equal code in two files is not the same.
        decision = memory.decisions.get(id(code))
        if decision and decision.code() is not code:
            continue
        while decision and decision.call_id != frame.call.id:
            decision.publish_for(frame)
            decision = decision.follower


def models_that_compiled(frame: Frame) -> dict[tuple[str, str | None], None]:
    """The names and versions of the models whose graphs count towards this function's limit."""
    if id(frame.code) not in memory.models or not frame.compile_id.frame_compile_id:
        memory.models[id(frame.code)] = (frame.code, {})
    models: dict[tuple[str, str | None], None] = memory.models[id(frame.code)][1]
    return models


def _sole_way_to(frame: Frame) -> _Decision | None:
    """The break that always resumes in this frame. With no graph to tap, only that can show it."""
    if not untraced.is_resumed(frame.code.co_name):
        return None
    for caller in stack.frames():
        if resumes := [name for name in caller.f_code.co_names if name.startswith("__resume_at")]:
            return memory.decisions.get(id(caller.f_code)) if len(resumes) == 1 else None
    return None


def _reused(record: Compilation, model: Frame) -> Compilation:
    """It has the same nodes in the same places, and took no time."""
    assert record.dynamo is not None
    (name, version), now = model.name_and_version, time.time_ns()
    engines = tuple(
        replace(engine, cache_result="off", cache_key=None) for engine in record.engines
    )
    return replace(
        record,
        model_name=name,
        model_version=version,
        start_ns=now,
        end_ns=now,
        slow_causes=(),
        engines=engines,
        phases=tuple(
            Phase(name="engine", start_ns=now, end_ns=now, engine=engine)
            for engine in (*engines, *record.forced_engines)
        ),
        dynamo=replace(
            record.dynamo,
            call_id=model.call.id,
            recompilation=False,
            recompile_reason="",
            reused_from=record.model_name,
        ),
    )
