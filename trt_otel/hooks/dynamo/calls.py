"""Finds which call of which compiled model set Dynamo off, and whether its backend is ours."""

import functools
import os
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FrameType
from typing import Any, NamedTuple

import torch

from trt_otel.analysis import source
from trt_otel.hooks.dynamo.memory import memory
from trt_otel.runtime import stack

_CALL_ID = ".trt_otel_call"  # No variable can have this name.
_WRAPPED_BY = ("_torchdynamo_orig_backend", "compiler_fn", "func", "backend_compile_fn")


class ModelCall(NamedTuple):
    """One call of what `torch.compile` returned. Both are empty where there is none."""

    id: str = ""
    model_name: str = ""


def current(backend: Any = None) -> ModelCall:
    """The outermost call on this thread's stack that compiles for `backend`, or for TensorRT."""
    if not (found := scope(backend)):
        return ModelCall()
    # Each read of `f_locals` refreshes the same dictionary, which ends with its frame. An id kept
    # there names the call, and nothing of ours has to run when the call starts or ends.
    if _CALL_ID not in found:
        found[_CALL_ID] = os.urandom(8).hex()
    return ModelCall(found[_CALL_ID], name_of(found.get("fn"), found.get("args", ())))


def scope(backend: Any) -> dict[str, Any] | None:
    """The variables of that call, in torch's own wrapper."""
    scopes = [frame.f_locals for frame in stack.frames() if _is_a_compiled_call(frame)]
    ours = [each for each in scopes if _compiles_for(each, backend)] or scopes[:1]
    return ours[-1] if ours else None


def entry_codes(compiled: Any) -> list[CodeType]:
    """The code that a call of it starts with: its own, and that of a module's `forward`."""
    layers = list(_layers(compiled))
    for owner in [getattr(layer, "__self__", layer) for layer in layers]:
        if isinstance(owner, torch.nn.Module):
            layers += _layers(source.unwrapped(owner).forward)
    return list(map(_code_of, layers))


def name_of(compiled: Any, arguments: tuple[Any, ...] = ()) -> str:
    """The class of the module that it is or that owns it, or else the function's own name."""
    name = ""
    for layer in _layers(compiled):
        owners = [layer, getattr(layer, "__self__", None)]
        if isinstance(layer, functools.partial):
            owners += layer.args[:1]
        elif _code_of(layer).co_varnames[:1] == ("self",):  # A method, compiled in its class.
            owners += arguments[:1]
        if modules := [owner for owner in owners if isinstance(owner, torch.nn.Module)]:
            return source.class_name(modules[0])
        if not isinstance(layer, functools.partial):
            name = getattr(layer, "__name__", None) or type(layer).__name__
        if name == "__call__" and hasattr(layer, "__self__"):
            return type(layer.__self__).__name__
    return name


def undecorated(code: CodeType, variables: dict[str, Any]) -> CodeType:
    """The code of `forward` itself, if `code` is that of a decorator on it."""
    arguments = variables.get("args")
    owner = variables.get("self", arguments[0] if type(arguments) is tuple and arguments else None)
    if isinstance(owner, torch.nn.Module):
        codes = [_code_of(layer) for layer in _layers(type(owner).forward)]
        if code in codes:
            return codes[-1]
    return code


def backend_of(wrapper: Any) -> Any:
    """The function that compiles graphs, from inside Dynamo's wrappers."""
    return list(_wrappers(wrapper))[-1]


def is_dry_run(wrapper: Any) -> bool:
    for layer in _wrappers(wrapper):
        if isinstance(keywords := getattr(layer, "kwargs", None), dict):
            return bool(keywords.get("options", {}).get("dryrun"))
    return False


def is_ours(backend: Any) -> bool:
    shipped = str(getattr(backend, "__module__", "")).startswith("torch_tensorrt.")
    return shipped or any(backend is known for known in memory.tensorrt_backends)


def adopt(backend: Any) -> None:
    """Notes that a backend of the user's own calls Torch-TensorRT's."""
    with suppress(TypeError):  # Not every callable can be weakly referenced.
        memory.tensorrt_backends.add(backend)


def _is_a_compiled_call(frame: FrameType) -> bool:
    code = frame.f_code
    return code.co_name == "compile_wrapper" and code.co_filename.endswith("eval_frame.py")


def _compiles_for(scope: dict[str, Any], backend: Any) -> bool:
    used = backend_of(scope.get("callback"))
    return used is backend or is_ours(used)


def _wrappers(wrapper: Any) -> Iterator[Any]:
    for _ in range(10):
        yield wrapper
        owner = getattr(wrapper, "__self__", wrapper)  # DDP's is a method of its optimizer.
        inner = (getattr(owner, name, None) for name in _WRAPPED_BY)
        if (wrapper := next(filter(callable, inner), None)) is None:
            return


def _layers(function: Any) -> Iterator[Any]:
    """The function, and then each one that it wraps."""
    for _ in range(16):
        if function is None:
            return
        yield function
        partial = isinstance(function, functools.partial)
        function = function.func if partial else getattr(function, "__wrapped__", None)


def _code_of(function: Any) -> CodeType:
    code = getattr(function, "__code__", None)
    return code if isinstance(code, CodeType) else _code_of.__code__
