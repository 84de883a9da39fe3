"""Maps the device inside a model that is being traced, and notes the lines where that misleads.

A tracer's tensors are fake, so no kernel runs that could move them. The call itself is changed,
before the tracer writes it down.
"""

import linecache
import re
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _pytree

from trt_otel.nogpu import guesses, placing
from trt_otel.runtime import importing
from trt_otel.runtime.patching import Patches, wrap_for_good
from trt_otel.runtime.stack import Location

_EXPORT = "torch._export.non_strict_utils"
_DYNAMO = "torch._dynamo.output_graph"
_RECURRENT = frozenset({"lstm", "gru", "rnn_tanh", "rnn_relu"})
_RUNS_ON_THE_CPU = ("CPU", "CompositeExplicitAutograd", "CompositeImplicitAutograd")
_NAMES_THE_CPU = re.compile("cpu|host", re.IGNORECASE)


def install() -> None:
    wrap_for_good(
        (torch.export, "export", guesses.keep_with_the_program),
        (torch.export, "load", _loaded),
    )
    importing.after(_EXPORT, _watch_export)
    importing.after(_DYNAMO, _watch_dynamo)


def _loaded(load: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A program that was exported on a GPU has that device written all over its graph."""
    from torch.export.passes import move_to_device_pass

    program = load(*args, **kwargs)
    values = _pytree.tree_leaves([node.meta.get("val") for node in program.graph.nodes])
    if any(torch.is_tensor(value) and value.is_cuda for value in values):
        return move_to_device_pass(program, placing.on_the_cpu("cuda"))
    return program


def _watch_export() -> None:
    Patches().wrap(sys.modules[_EXPORT]._NonStrictTorchFunctionHandler, "_override", _exported)


def _watch_dynamo() -> None:
    Patches().wrap(sys.modules[_DYNAMO].SubgraphTracer, "create_proxy", _compiled)


def _exported(
    original: Callable[..., Any], handler: Any, target: Any, args: Any, kwargs: Any
) -> Any:
    return original(handler, target, *_mapped(target, args, kwargs, guesses.line_being_exported))


def _compiled(
    original: Callable[..., Any],
    tracer: Any,
    kind: str,
    target: Any,
    args: Any,
    kwargs: Any,
    *rest: Any,
    **named: Any,
) -> Any:
    if kind in ("call_function", "call_method"):
        args, kwargs = _mapped(target, args, kwargs, guesses.line_being_compiled)
    return original(tracer, kind, target, args, kwargs, *rest, **named)


def _mapped(
    target: Any, args: Any, kwargs: Any, line: Callable[[], Location | None]
) -> tuple[Any, Any]:
    name = target if isinstance(target, str) else getattr(target, "__name__", "")
    device = args[1] if name == "to" and len(args) > 1 else kwargs.get("device")
    if name == "cpu" or _asks_for_the_cpu(device, line):
        guesses.note_at(
            line(),
            "the model puts a tensor on the CPU. In no-GPU mode every tensor is there, so the "
            "report does not show this transfer or what it leaves in PyTorch.",
        )
    elif name in _RECURRENT:
        guesses.note_at(
            line(),
            "the model has a recurrent layer, whose kernel torch chooses by the device. No-GPU "
            "mode traced it for the CPU, so a GPU may give another graph.",
        )
    elif operator := _only_for_cuda(target):
        guesses.note_at(
            line(),
            f"the model calls `{operator}`, which has only a CUDA kernel. No-GPU mode can compile "
            "this model, but cannot run it or compare its answers.",
        )
    return placing.arguments(name, args, kwargs)


def _asks_for_the_cpu(device: Any, line: Callable[[], Location | None]) -> bool:
    """`x.device` is the CPU too, and so is the one device of a script that names no GPU."""
    if not placing.gpu_was_named:
        return False
    if isinstance(device, str):
        return device == "cpu"
    is_cpu = isinstance(device, torch.device) and device == placing.CPU
    place = line() if is_cpu and device is not placing.CPU else None
    return bool(place and _NAMES_THE_CPU.search(linecache.getline(*place)))


def _only_for_cuda(target: Any) -> str:
    """The name of such an operator, or nothing."""
    if isinstance(target, torch._ops.OpOverloadPacket):
        names = [getattr(target, overload).name() for overload in target.overloads()]
    else:
        names = [target.name()] if isinstance(target, torch._ops.OpOverload) else []
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    for name in filter(torch._C._dispatch_has_kernel, names):
        is_custom = not name.startswith("aten::") and has_kernel(name, "CUDA")
        if is_custom and not any(has_kernel(name, key) for key in _RUNS_ON_THE_CPU):
            return str(name)
    return ""
