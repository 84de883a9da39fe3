"""Puts on the CPU every tensor that a script asks for on the GPU.

torch's factories are left as they are, because its tracers know them by their identity. A
`TorchFunctionMode` would hold in one thread only, and Dynamo would trace it with the model.
"""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._device import DeviceContext

from trt_otel.nogpu import guesses, unseen
from trt_otel.runtime import stack
from trt_otel.runtime.patching import Patches

CPU = torch.device("cpu")
# Every other factory makes its tensor with one of these.
_FACTORIES = (
    *("empty.memory_format", "empty_strided", "_efficientzerotensor"),
    *("tril_indices", "triu_indices"),
)
_Generator = torch.Generator
_library = torch.library.Library("aten", "IMPL")  # Its kernels last as long as it does.

gpu_was_named = False


def install() -> None:
    torch._C._ensureCUDADeviceGuardSet()  # torch's own stand-in, which asks the driver nothing.
    for name in _FACTORIES:
        override(_library, name, functools.partial(_make, aten(name)), "CUDA")
    patches = Patches()
    for name in ("to", "type"):
        patches.replace(torch.Tensor, name, _mapped(getattr(torch.Tensor, name)))
    patches.replace(torch.Tensor, "cuda", cuda)
    patches.replace(torch.Tensor, "pin_memory", pin_memory)
    patches.replace(torch.UntypedStorage, "cuda", lambda storage, *_, **__: storage)
    patches.replace(torch, "Generator", Generator)
    patches.wrap(DeviceContext, "__init__", _default_device)
    patches.wrap(torch, "set_default_tensor_type", lambda real, t: real(_tensor_type(t)))
    torch.serialization.register_package(0, lambda storage: None, _restore)


def aten(name: str) -> Any:
    packet, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.aten, packet), overload or "default")


def override(library: Any, operator: str, kernel: Callable[..., Any], key: str) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        library.impl(operator, kernel, key)


def on_the_cpu(device: Any) -> Any:
    """The CPU for any name of a GPU. Another device, or anything else, comes back as it is."""
    if isinstance(device, str):
        is_gpu = device.partition(":")[0] == "cuda"
    else:
        is_gpu = device.type == "cuda" if isinstance(device, torch.device) else type(device) is int
    if not is_gpu:
        return device
    global gpu_was_named
    gpu_was_named = True
    index = device if isinstance(device, int) else torch.device(device).index or 0
    if index > 0:  # `get_device()` gives -1 here.
        note_several_gpus(f"the script names `cuda:{index}`")
    return CPU


def note_several_gpus(what: str) -> None:
    guesses.note_at(
        guesses.line_being_compiled() or stack.caller(),
        f"{what}. No-GPU mode stands in for one GPU, so it cannot show work that is split "
        "between several.",
        lasting=True,
    )


def arguments(name: str, args: Any, kwargs: Any) -> tuple[Any, Any]:
    """Those of the function or method of this name, with the CPU in place of the GPU."""
    if name == "cuda":
        on_the_cpu(args[1] if len(args) > 1 else kwargs.get("device"))
        return args[:1], {key: value for key, value in kwargs.items() if key != "device"}
    if name in ("to", "type") and len(args) > 1:
        args = (args[0], (on_the_cpu if name == "to" else _tensor_type)(args[1]), *args[2:])
    if "device" in kwargs:
        kwargs = {**kwargs, "device": on_the_cpu(kwargs["device"])}
    return args, kwargs


def _tensor_type(kind: Any) -> Any:
    """`torch.cuda.HalfTensor`, or its name, becomes the name of `torch.HalfTensor`."""
    is_type = isinstance(kind, type(torch.FloatTensor))
    name = f"{kind.__module__}.{kind.__name__}" if is_type else kind
    if not (isinstance(name, str) and name.startswith("torch.cuda.")):
        return kind
    on_the_cpu("cuda")
    return name.replace("cuda.", "")


@unseen.by_dynamo
def _make(factory: Callable[..., Any], *args: Any, device: Any = None, **kwargs: Any) -> Any:
    return factory(*args, device=on_the_cpu(device or "cuda"), **kwargs)


def _mapped(method: Any) -> Callable[..., Any]:
    @functools.wraps(method)
    @unseen.by_dynamo
    def mapped(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = arguments(method.__name__, args, kwargs)
        return method(*args, **kwargs)

    return mapped


@unseen.by_dynamo
def cuda(tensor: Any, device: Any = None, non_blocking: bool = False, **options: Any) -> Any:
    return tensor.to(on_the_cpu("cuda" if device is None else device), **options)


@unseen.by_dynamo
def pin_memory(tensor: Any, device: Any = None) -> Any:
    return tensor


def _default_device(initialize: Callable[..., None], context: Any, device: Any) -> None:
    initialize(context, on_the_cpu(device))


def _restore(storage: Any, location: str) -> Any:
    """For `map_location`, and for a checkpoint that was written on a GPU."""
    return storage if location.startswith("cuda") and on_the_cpu("cuda") else None


class _AnyGenerator(type(_Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, _Generator)


class Generator(_Generator, metaclass=_AnyGenerator):  # type: ignore[misc,valid-type]
    def __new__(cls, device: Any = "cpu") -> Any:
        return _Generator.__new__(_Generator if cls is Generator else cls, on_the_cpu(device))
