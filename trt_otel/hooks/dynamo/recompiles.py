"""Says why a frame is compiled again: which arguments changed and how, but never their contents."""

import re

from trt_otel.analysis import privacy
from trt_otel.hooks.dynamo.frame import Frame
from trt_otel.hooks.dynamo.memory import memory

_PLAIN = (str, bytes, int, float, bool)
_MOST_NAMED = 5


def note_arguments(frame: Frame) -> None:
    """Only their hashes are kept, and only in memory."""
    variables = frame.variables.items()
    now = {k: hash(v) for k, v in variables if type(v) in _PLAIN and not k.startswith("__")}
    before = memory.arguments.get(id(frame.code), {})
    frame.changed_arguments = [name for name in now if before.get(name, now[name]) != now[name]]
    memory.arguments[id(frame.code)] = now


def reason(frame: Frame, failed_guard: str) -> str:
    """Dynamo stops at the first guard that fails, so mending that one alone may not help."""
    guard = privacy.of_a_guard(failed_guard, frame.code.co_consts)
    named = re.findall(r"\w+", guard.partition(" == ")[0])
    others = [name for name in frame.changed_arguments if name not in named][:_MOST_NAMED]
    described = ", ".join(
        f"{name} ({privacy.of_a_value(frame.variables[name])})" for name in others
    )
    return f"{guard}; also changed since the last compile: {described}" if others else guard
