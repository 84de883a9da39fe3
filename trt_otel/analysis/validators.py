"""Names the validator that refused a node, and the condition in it."""

import ast
import functools
import inspect
import os
import textwrap
from collections.abc import Sequence
from types import CodeType
from typing import Any, NamedTuple


class FalseReturn(NamedTuple):
    """Where a function returned a false value."""

    code: CodeType
    line: int


def name_of(candidate: Any) -> str:
    """A factory's closure goes by the factory's name, and a lambda by its converter's."""
    function = function_of(candidate)
    parts = getattr(function, "__qualname__", type(function).__name__).split(".<locals>.")
    if len(parts) > 1 and parts[-1] in ("validator", "<lambda>"):
        parts.pop()
    if parts[-1] == "<lambda>":
        converter = getattr(candidate.converter_implementation, "__name__", "the converter")
        return f"the validator of {converter}"
    return str(parts[-1])


def has_validator(candidate: Any) -> bool:
    """Whether it has one of its own. The default accepts everything."""
    default = getattr(type(candidate), "capability_validator", None)
    return getattr(candidate, "capability_validator", default) is not default


def function_of(candidate: Any) -> Any:
    function = candidate.capability_validator
    while isinstance(function, functools.partial):
        function = function.func
    return function


def remedy(candidate: Any, exit: FalseReturn | None) -> str:
    name = name_of(candidate)
    if exit is None:
        code = getattr(function_of(candidate), "__code__", None)
        where = f" ({_short_path(code)}:{code.co_firstlineno})" if code else ""
        return f"Read `{name}`{where}, and change the argument, dtype or shape that it refuses."
    where = f"{_short_path(exit.code)}:{exit.line}"
    if held := _condition(exit):
        return f"`{name}` refused it because `{held}` ({where}). Change the call to avoid that."
    return f"`{name}` refused it at {where}. Change the argument, dtype or shape that it checks."


def condition(exit: FalseReturn | None) -> str:
    """What was true in the validator's source when it said no, and where that stands."""
    if exit is None:
        return ""
    return f"{_condition(exit)} ({_short_path(exit.code)}:{exit.line})".strip()


def _short_path(code: CodeType) -> str:
    _, package, rest = code.co_filename.rpartition(f"{os.sep}torch_tensorrt{os.sep}")
    return (package[1:] + rest) if package else rest


@functools.lru_cache(maxsize=256)
def _condition(exit: FalseReturn) -> str:
    """What was true when the function returned: the nearest test, or the value's negation."""
    try:
        lines, first = inspect.getsourcelines(exit.code)
        tree = ast.parse(textwrap.dedent("".join(lines)))
    except TimeoutError:  # An `OSError` too, but from the user's own time limit.
        raise
    except (OSError, SyntaxError):  # No source, or a lambda in the middle of an expression.
        return ""
    line = exit.line - first + 1
    condition = ""
    for node in ast.walk(tree):  # Outermost first.
        if isinstance(node, ast.If) and _holds(node.body, line):
            condition = ast.unparse(node.test)
        elif isinstance(node, ast.If) and _holds(node.orelse, line):
            condition = _negated(node.test)
        elif isinstance(node, ast.Return) and node.value and _holds([node], line):
            condition = condition if isinstance(node.value, ast.Constant) else _negated(node.value)
    return condition if len(condition) <= 200 else ""


def _holds(body: Sequence[ast.stmt], line: int) -> bool:
    return bool(body) and body[0].lineno <= line <= (body[-1].end_lineno or 0)


def _negated(test: ast.expr) -> str:
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return ast.unparse(test.operand)
    simple = isinstance(test, ast.Call | ast.Name | ast.Attribute)
    return f"not {ast.unparse(test)}" if simple else f"not ({ast.unparse(test)})"
