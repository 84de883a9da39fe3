"""Answers code that asks where a tensor is: with the CPU, unless it only asserts the GPU.

Code that branches on the answer must take the CPU's branch, since the other may launch a kernel.
Inside a model, that line is noted.
"""

import ast
import functools
import linecache
import re
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor

from trt_otel.nogpu import guesses, unseen
from trt_otel.runtime import importing, stack
from trt_otel.runtime.patching import Patches

_DYNAMO = "torch._dynamo.variables.tensor"
_ON_A_GPU = {"is_cuda": True, "is_cpu": False, "device": torch.device("cuda", 0)}
_ASSERTS_THE_GPU = re.compile(r"(?!.*(\bnot\b|cpu|!=)).*cuda")


def install() -> None:
    patches = Patches()
    for owner, name in (*((torch.Tensor, name) for name in _ON_A_GPU), (FakeTensor, "device")):
        patches.replace(owner, name, _property(name, getattr(owner, name)))
    importing.after(_DYNAMO, _watch_dynamo)


def _property(name: str, real: Any) -> property:
    @unseen.by_dynamo
    def get(tensor: Any) -> Any:
        asker = sys._getframe(1)
        if stack.is_framework(asker.f_code.co_filename):
            return real.__get__(tensor)
        is_traced = torch.compiler.is_exporting()
        return _answer(name, real.__get__(tensor), asker.f_code, asker.f_lineno, is_traced)

    return property(get, real.__set__)


def _watch_dynamo() -> None:
    variable = sys.modules[_DYNAMO].TensorVariable
    for name in _ON_A_GPU:
        Patches().replace(variable, f"method_attr_{name}", _for_dynamo(name))


def _for_dynamo(name: str) -> Callable[[Any, Any], Any]:
    def get(tensor: Any, tx: Any) -> Any:
        if (device := tensor.device) is None:
            return None
        answer = device if name == "device" else name == f"is_{device.type}"
        if not stack.is_framework(tx.f_code.co_filename):
            answer = _answer(name, answer, tx.f_code, tx.lineno, is_traced=True)
        return sys.modules[_DYNAMO].ConstantVariable.create(answer)

    return get


def _answer(name: str, true: Any, code: CodeType, line: int, is_traced: bool) -> Any:
    asserting, comparing = _lines_about_devices(code.co_filename)
    if line in asserting:  # The script works on a GPU, so what it asserts there holds.
        return _ON_A_GPU[name]
    if is_traced:
        # A function may read the device on one line, and look at its type on another.
        own = comparing.intersection(each for _, _, each in code.co_lines())
        for each in sorted(own) if name == "device" else [line]:
            guesses.note_at(
                (code.co_filename, each),
                "the model asks which device a tensor is on. No-GPU mode answered with the CPU, "
                "so on a GPU it may take another branch, which this report does not show.",
            )
    return true


@functools.lru_cache(maxsize=256)
def _lines_about_devices(file: str) -> tuple[frozenset[int], frozenset[int]]:
    """Those that assert that something is on the GPU, and those that compare with a device."""
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except SyntaxError:  # The file has changed since it was imported.
        return frozenset(), frozenset()
    asserting: set[int] = set()
    comparing: set[int] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Assert) and _ASSERTS_THE_GPU.match(ast.unparse(node.test)):
            asserting.update(range(node.lineno, (node.test.end_lineno or node.lineno) + 1))
        elif isinstance(node, ast.expr) and _compares_with_a_device(node):
            comparing.add(node.lineno)
    return frozenset(asserting), frozenset(comparing - asserting)


def _compares_with_a_device(node: ast.AST) -> bool:
    is_prefix = isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "startswith"
    if not is_prefix and not isinstance(node, ast.Compare):
        return False
    texts = (each.value for each in ast.walk(node) if isinstance(each, ast.Constant))
    return any(str(text).partition(":")[0] in ("cuda", "cpu") for text in texts)
