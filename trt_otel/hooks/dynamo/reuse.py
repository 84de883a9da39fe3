"""Gives a model the sites that Dynamo found earlier, in code that it shares with another.

Dynamo decides once for each function, whatever the model or even the backend. For a later model it
skips the same function, or runs the same broken graph, and says nothing.
"""

from collections.abc import Callable
from types import CodeType
from typing import NamedTuple

from trt_otel.hooks import stack
from trt_otel.hooks.dynamo import calls
from trt_otel.hooks.dynamo.frame import Frame
from trt_otel.session import session

_MOST_FUNCTIONS = 4096


class _Decision(NamedTuple):
    code: CodeType  # Holding it keeps its id its own. Equal code in two files is not the same.
    call_id: str
    publish_for: Callable[[Frame], None]


def remember(code: CodeType, frame: Frame, publish_for: Callable[[Frame], None]) -> None:
    """`code` is what runs from now on: the function itself, or what Dynamo rewrote it to."""
    call_id = frame.call.id if calls.is_ours(frame.backend) else ""
    _keep(session.dynamo_decisions, id(code), _Decision(code, call_id, publish_for))


def publish_inherited(frame: Frame) -> None:
    """The frame is being compiled from inside the functions that are on the stack."""
    # Dynamo is looking at this code again, so what it had decided about it is gone.
    session.dynamo_decisions.pop(id(frame.code), None)
    if not session.dynamo_decisions or not calls.is_ours(frame.backend):
        return
    for caller in stack.frames():
        decision = session.dynamo_decisions.get(id(caller.f_code))
        if decision and decision.call_id != frame.call.id:
            decision.publish_for(frame)


def models_that_compiled(frame: Frame) -> dict[tuple[str, str | None], None]:
    """The names and versions of the models whose graphs count towards this function's limit."""
    if id(frame.code) not in session.models_by_code or not frame.compile_id.frame_compile_id:
        _keep(session.models_by_code, id(frame.code), (frame.code, {}))
    models: dict[tuple[str, str | None], None] = session.models_by_code[id(frame.code)][1]
    return models


def _keep(table: dict[int, object], key: int, value: object) -> None:
    table[key] = value
    if len(table) > _MOST_FUNCTIONS:
        del table[next(iter(table))]
