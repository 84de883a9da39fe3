"""Answers code that asks where a tensor is: with the CPU, unless it only asserts the GPU.

Code that branches on the answer must take the CPU's branch, since the other may launch a kernel.
Inside a model, that line is noted.
"""

import sys
from collections.abc import Callable
from types import CodeType
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor

from trt_otel.nogpu import device_lines, guesses, unseen
from trt_otel.runtime import importing, stack
from trt_otel.runtime.patching import Patches
from trt_otel.runtime.stack import Location

_DYNAMO = "torch._dynamo.variables.tensor"
_ON_A_GPU = {"is_cuda": True, "is_cpu": False, "device": torch.device("cuda", 0)}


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
        above = asker.f_back or asker
        caller = above.f_code.co_filename, above.f_lineno
        return _answer(name, real.__get__(tensor), asker.f_code, asker.f_lineno, caller, is_traced)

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
            above = tx.parent or tx
            caller = above.f_code.co_filename, above.lineno
            answer = _answer(name, answer, tx.f_code, tx.lineno, caller, is_traced=True)
        return sys.modules[_DYNAMO].ConstantVariable.create(answer)

    return get


def _answer(
    name: str, true: Any, code: CodeType, line: int, caller: Location, is_traced: bool
) -> Any:
    asserting, comparing = device_lines.of(code.co_filename)
    if line in asserting:  # The script works on a GPU, so what it asserts there holds.
        return _ON_A_GPU[name]
    if not is_traced:
        return true
    places = [(code.co_filename, line)]
    if name == "device" and line not in comparing:
        # A function may read the device on one line and test it on another, or return it.
        own = comparing.intersection(each for _, _, each in code.co_lines())
        places = [(code.co_filename, each) for each in sorted(own)]
        places += [caller] if _compares(*caller) else []
    for place in places:
        guesses.note_at(
            place,
            "the model asks which device a tensor is on. No-GPU mode answered with the CPU, "
            "so on a GPU it may take another branch, which this report does not show.",
        )
    return true


def _compares(file: str, line: int) -> bool:
    return not stack.is_framework(file) and line in device_lines.of(file).comparing
