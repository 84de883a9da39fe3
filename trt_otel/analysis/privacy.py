"""Takes the user's data out of the texts that Dynamo writes, and leaves names, types and shapes."""

import ast
import builtins
import os
import re
from collections.abc import Collection, Sized

import torch

_OPENS = r"(?<!\w)(?!(?<=[\w)]`)'s )"  # An apostrophe opens no string, as in "`nonzero`'s output".
# All that `repr` makes of a string, even cut short. It uses double quotes only round an apostrophe.
QUOTED = _OPENS + r"""b?(?:'(?:[^'\\\n]|\\.)*(?:'|$)|"(?=[^"\n]*')(?:[^"\\\n]|\\.)*(?:"|$))"""
_NUMBER = r"-?\d[\d.]*(?:e[-+]?\d+)?j?(?!\w)"
_CLASS = re.compile(r"<(?:class|enum) '([\w.<>]+)'>")
_TENSOR = re.compile(r"(tensor|expected type of) '(.*)' (\w+ mismatch.*|to be a tensor type)")
_NAMESPACE = re.compile(r"(\b[GL]|kwargs|_modules|_parameters|_buffers|__dict__|__\w+___\d+)\[$")
_SHAPE = re.compile(r"\.(size|stride|storage_offset)\(\)|\blen\(")
_HARMLESS = re.compile(r"True|False|None|torch\.\w+")


def of_a_guard(failed: str, written: Collection[object] = ()) -> str:
    """Dynamo's reason for a recompile, such as `0/0: prompt == <str of length 16>`.

    A dictionary's key is kept if it is one of the constants `written` in the compiled function.
    """
    first_line = failed.partition("\n")[0]
    number, guard = re.findall(r"^([\d/!_]+: )?(.*)", first_line)[0]
    if tensor := _TENSOR.match(guard):
        return f"{number}{tensor[1]} '{_without_literals(tensor[2], written)}' {tensor[3]}"
    # A comment follows the guard, with the line of source and the place that read the value.
    comment = next((m for m in re.finditer(f"{QUOTED}|( # )", guard) if m[1]), None)
    guard, comment_text = (
        (guard[: comment.start()], guard[comment.end() :]) if comment else (guard, "")
    )
    places = re.findall(r'^  File "(.+)", line (\d+)', failed, re.MULTILINE)
    places = places or re.findall(r"# (\S+\.py):(\d+) in ", comment_text)
    read_at = f" (read at {os.path.basename(places[-1][0])}:{places[-1][1]})" if places else ""
    return f"{number}{_condition(guard.strip(), written)}{read_at}"


def of_prose(text: str) -> str:
    """An explanation or a hint, in which Dynamo may have put the `repr` of any value."""
    text = re.sub(
        QUOTED, lambda m: m[0] if _is_a_name(m[0][1:-1]) else "<str>", _CLASS.sub(r"\1", text)
    )
    return re.sub(rf"(?:(?<=[\[{{(=`])|(?<=[,:] )){_NUMBER}", "<number>", text)


def of_a_source(source: str) -> str:
    """Dynamo's expression for an input as the user would write it, such as `self.steps`."""
    code = re.sub(r"^___\w+\((.*)\)$", r"\1", source)
    code = re.sub(r"\._(?:modules|parameters|buffers)\['([^']*)'\]", r".\1", code)
    return _without_literals(re.sub(r"\b[GL]\['([^']*)'\]", r"\1", code), ())


def of_a_value(value: object) -> str:
    """Its type, and its length if it has one."""
    return type(value).__name__ + (f" of length {len(value)}" if isinstance(value, Sized) else "")


def _condition(guard: str, written: Collection[object]) -> str:
    guard = _CLASS.sub(r"\1", guard)
    if typed := re.fullmatch(r"___check_(type|obj)_id\((.*), \d+\)(?:, type=(.*))?", guard):
        subject, kind = _without_literals(typed[2], written), typed[3] or "<object>"
        return (
            f"type({subject}) is {kind}" if typed[1] == "type" else f"{subject} is the same {kind}"
        )
    equals = next((m for m in re.finditer(f"{QUOTED}|( == )", guard) if m[1]), None)
    subject = _without_literals(guard[: equals.start()] if equals else guard, written)
    if equals is None or _SHAPE.search(subject):
        return _without_literals(guard, written)
    return f"{subject} == {_kind_of(guard[equals.end() :])}"


def _kind_of(value_text: str) -> str:
    if _HARMLESS.fullmatch(value_text):
        return value_text
    try:
        value = ast.literal_eval(value_text)
    except (ValueError, SyntaxError, TypeError):
        return "<value>"
    return f"<{of_a_value(value)}>"


def _without_literals(code: str, written: Collection[object]) -> str:
    def string(match: re.Match[str]) -> str:
        is_a_name = _NAMESPACE.search(code, 0, match.start()) or match[0][1:-1] in written
        return match[0] if is_a_name else "<str>"

    masked = re.sub(QUOTED, string, code)
    # A short subscript is a position. A long one may be a key, such as a customer's number.
    masked = re.sub(r"\[-?\d{3,}\]", "[<number>]", masked)
    return (
        masked
        if _SHAPE.search(masked)
        else re.sub(rf"(?<![\w.\['/-]){_NUMBER}", "<number>", masked)
    )


def _is_a_name(text: str) -> bool:
    is_a_type = isinstance(vars(builtins).get(text) or vars(torch).get(text), type)
    return is_a_type or bool(re.fullmatch(r"__\w+__", text))
