"""The message of a failure, without the user's data that an exception may quote."""

import dis
import re
from collections import deque
from collections.abc import Iterator
from itertools import islice, pairwise
from types import CodeType

import torch

from trt_otel.analysis import privacy
from trt_otel.analysis.failures.wreck import Stack, Wreck
from trt_otel.records.fallbacks import FallbackError
from trt_otel.runtime import guards
from trt_otel.runtime.stack import is_framework

_MASK = "<value>"
_MOST_VALUES = 20_000
_ASSERTIONS = ("_assert", "_check")  # Those of torch, which raise their caller's message.
_TABLES = ("_modules", "_parameters", "_buffers")  # Of a module, whose keys are names.
_PRINTED_TENSOR = re.compile(r"(?<=\nTensor:)\n.*|(?<=\btensor\()\[[-+\w\s.,\[\]]*\]", re.DOTALL)
# Dynamo prints an operator's arguments before the reason, and its own variables after the hints.
_OPERATOR_RAISED = re.compile(r"with fake tensors: .*: got \w+\((['\"])(.*)\1\)")
_MODEL_RAISED = re.compile(r"debug context: raised exception (\w+)")
_CONTEXT = re.compile(r"\s*(Developer debug context:|from user code:).*", re.DOTALL)
# What stands before or in quotes that hold a name from the code, or a shape.
_BEFORE_A_NAME = re.compile(r"(\b[GL]\[|Dim\(|<class |attribute |argument:? |named? |from the )$")
_A_NAME = re.compile(r"\w+::[\w.]+|torch\.[\w.]+")
_AFTER_A_NAME = re.compile(r" object| is invalid for input")


def without_data(wreck: Wreck) -> str:
    """It keeps names, types, shapes and the words that were written in the source."""
    with guards.guard("diagnosis"):
        return _without_data(wreck)
    return ""


def _without_data(wreck: Wreck) -> str:
    text = str(wreck.errors[0])
    if isinstance(wreck.errors[0], FallbackError):  # It is made from records.
        return text
    if raised := _MODEL_RAISED.search(text):
        return f"The model raised {raised[1]}"
    if raised := _OPERATOR_RAISED.search(text):
        text = raised[2].replace(f"\\{raised[1]}", raised[1])
    elif "\n  Explanation:" in text:
        text = privacy.of_prose(_CONTEXT.sub("", text))
    for error, stack in zip(wreck.errors, wreck.stacks, strict=True):  # One may quote another.
        if str(error):
            text = text.replace(str(error), _of_the_users_code(error, stack))
    text = _PRINTED_TENSOR.sub(" ...", _CONTEXT.sub("", text))
    for value in sorted({v for v in _values(wreck) if v in text}, key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", _MASK, text)
    return re.sub(privacy.QUOTED, _if_a_name, text, flags=re.MULTILINE).strip()


def _of_the_users_code(error: BaseException, stack: Stack) -> str:
    """The error's text, which is left as it is if the compiler or Python worded it."""
    withheld = f"{type(error).__name__}: {_MASK}"
    names = [frame.f_code.co_name for frame, _ in stack]
    for index in reversed(range(len(stack))):
        (frame, line), called = stack[index], "".join(names[index + 1 : index + 2])
        if not is_framework(frame.f_code.co_filename):
            if called.startswith(_ASSERTIONS) or (not called and _raises(frame.f_code, line)):
                return _as_written(str(error), frame.f_code) or withheld
            return withheld if isinstance(error, KeyError) and not called else str(error)
    return str(error)


def _raises(code: CodeType, line: int) -> bool:
    """Whether the line makes its own message, in which anything may stand unquoted."""
    offsets = [range(start, end) for start, end, number in code.co_lines() if number == line]
    raising = (i.offset for i in dis.get_instructions(code) if i.opname == "RAISE_VARARGS")
    return any(offset in span for offset in raising for span in offsets)


def _as_written(message: str, code: CodeType) -> str:
    """The parts of the message that are literals of the code."""
    texts = (constant for constant in code.co_consts if isinstance(constant, str))
    parts = {line for text in texts for line in text.split("\n") if len(line.strip()) > 2}
    literal = "|".join(map(re.escape, sorted(parts, key=len, reverse=True))) or "(?!)"
    lines = [re.split(f"({literal})", line) for line in message.split("\n")]
    kept = (
        "".join(_MASK if part not in parts and re.search(r"\w", part) else part for part in line)
        for line in lines
        if len(line) > 1
    )
    return "\n".join(kept)


def _values(wreck: Wreck) -> Iterator[str]:
    """The strings and containers that the model had in hand, as a message would print them."""
    waiting: deque[object] = deque()
    for arguments in wreck.variables("locals", dict):  # Of the function that Dynamo compiles.
        waiting.extend(arguments.values())
    constant = torch._dynamo.variables.ConstantVariable
    for arguments in wreck.variables("args", list | tuple):  # Of the calls that it was tracing.
        waiting.extend(each.value for each in arguments if type(each) is constant)
    for node in wreck.variables("node", torch.fx.Node)[:1]:
        waiting.extend(v for v in (*node.args, *node.kwargs.values()) if isinstance(v, str))
    for stack in wreck.stacks:
        for (frame, _), (called, _) in pairwise([*stack, *stack[-1:]]):
            if not is_framework(frame.f_code.co_filename):
                names = called.f_code.co_varnames[: called.f_code.co_argcount]
                waiting.extendleft([*frame.f_locals.values(), *map(called.f_locals.get, names)])
    for _ in range(_MOST_VALUES):
        if not waiting:
            return
        value = waiting.popleft()
        if isinstance(value, str) and len(value) > 2:
            yield from (value, repr(value)[1:-1])
        elif type(value) in (list, set, tuple, dict):
            items = [*islice(value, 1000)]  # type: ignore[call-overload]
            items += islice(value.values(), 1000) if isinstance(value, dict) else ()
            waiting.extend(items)
            if items and all(type(item) in (int, float, str) for item in items):
                yield repr(value)
        elif not str(type(value).__module__).startswith(("builtins", "torch", "tensorrt")):
            waiting.extend(v for k, v in getattr(value, "__dict__", {}).items() if k not in _TABLES)


def _if_a_name(quoted: re.Match[str]) -> str:
    text, start, end = quoted.string, quoted.start(), quoted.end()
    named = _BEFORE_A_NAME.search(text, max(start - 20, 0), start) or _AFTER_A_NAME.match(text, end)
    return quoted[0] if named or _A_NAME.fullmatch(quoted[0][1:-1]) else privacy.of_prose(quoted[0])
