"""The circumstances of a compilation: versions, GPU, settings, memory."""

import dataclasses
import enum
import sys
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary

import torch
import torch_tensorrt

from trt_otel.analysis.graph import qualified_name
from trt_otel.nogpu import mode

# For each module from `torch_tensorrt.compile(ir="torch_compile")`, the arguments of that call
# that are not passed on to the backend.
withheld: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()


def backend_options() -> dict[str, Any]:
    """What the running `torch.compile` backend was given, before it dropped any of it.

    They are read from its frame, because Dynamo's registry holds the function and not its name.
    """
    options: dict[str, Any] = {}
    any_withheld = bool(withheld)
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        name = frame.f_code.co_name
        if name == "aot_torch_tensorrt_aten_backend":
            given = frame.f_locals["kwargs"]
            options = dict(given["options"] if given.keys() == {"options"} else given)
        elif any_withheld and name == "__call__":
            owner = frame.f_locals.get("self")
            if isinstance(owner, torch._dynamo.OptimizedModule):
                return withheld.get(owner, {}) | options
        frame = frame.f_back
    return options


def versions() -> dict[str, str]:
    rtx = "-rtx" if torch_tensorrt.ENABLED_FEATURES.tensorrt_rtx else ""
    return {
        "torch": str(torch.__version__),
        "torch_tensorrt": str(torch_tensorrt.__version__),
        "tensorrt": f"{sys.modules['tensorrt'].__version__}{rtx}",
    }


def gpu_name(settings: Any) -> str:
    if mode.current:
        return mode.current.gpu_name
    if not torch.cuda.is_initialized():  # Asking would initialize it.
        return ""
    index = getattr(getattr(settings, "device", None), "gpu_id", -1)
    return str(
        torch.cuda.get_device_name(index if 0 <= index < torch.cuda.device_count() else None)
    )


def changed_settings(settings: Any) -> dict[str, str]:
    changed = {}
    for field in dataclasses.fields(settings) if settings is not None else ():
        value = getattr(settings, field.name)
        if value is field.default or field.name == "device":
            continue
        factory = field.default_factory
        default = factory() if callable(factory) else field.default
        if _text(value) != _text(default):
            changed[field.name] = _text(value)
    return changed


def _text(value: Any) -> str:
    """Never an object's repr, which could hold tensor values."""
    if isinstance(value, enum.Enum):
        return value.name
    if value is None or isinstance(value, str | int | float | torch.dtype):
        return "" if value is None else str(value)
    if isinstance(value, set | frozenset):
        return ", ".join(sorted(map(_text, value)))
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    if isinstance(value, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        return qualified_name(value)
    return str(getattr(value, "__name__", type(value).__name__))
