"""Tells apart the kernels that a custom operator can lack."""

import functools
import re
from typing import Any

import torch

from trt_otel.analysis.failures.wreck import Diagnosis

_NAME = r"(?P<name>\w+(?:::|\.)\w+(?:\.\w+)?)"
# torch tells these apart only in its messages. The first that matches wins.
_MISSING_KERNELS = [
    (re.compile(pattern, re.DOTALL), kind)
    for pattern, kind in (
        (rf"no fake impl registered for <CustomOpDef\({_NAME}", "fake"),
        (rf"{_NAME}: attempted to run this operator with Meta", "fake"),
        (rf"Could not run '{_NAME}' with arguments from the 'Meta'", "fake"),
        (rf"no tensor arguments.*? for schema {_NAME}", "factory"),
        # What torch 2.11 says when its fake tensors hand a device to such an operator.
        (rf"{_NAME}\(\) expected at most \d+ argument", "suspected factory"),
        (rf"Could not run '{_NAME}' with arguments from the '(?P<device>\w+)'", "device"),
        (rf"have a kernel registered for (?P<device>\w+).*?target=torch\.ops\.{_NAME}", "device"),
    )
]
_WHAT_TO_REGISTER = {
    "fake": 'Register its shapes with `@torch.library.register_fake("{name}")`.',
    "device": 'Register a kernel with `torch.library.register_kernel("{name}", "{device}")`.',
    "factory": "It has no tensor input to choose a device by. Register it with "
    '`torch.library.impl("{name}", "CompositeExplicitAutograd")`, or under `BackendSelect`.',
}
_WHAT_IS_MISSING = {
    "fake": "does not say what shapes it returns, so it cannot be traced",
    "device": "has no kernel for {device} tensors",
    "factory": "takes no tensors, and has no kernel for that case",
}


def missing_kernel(error: BaseException) -> Diagnosis | None:
    """Which kernel of which operator the error asks for, if it is that kind of error."""
    # Fake tensors have an exception of this name, which holds the operator; so has Torch-TensorRT.
    if type(error).__name__ == "UnsupportedOperatorException" and hasattr(error, "func"):
        return _kernel_failure("fake", str(error.func))
    for pattern, kind in _MISSING_KERNELS:
        if match := pattern.search(str(error)):
            return _kernel_failure(kind, **match.groupdict())
    return None


def _kernel_failure(kind: str, name: str, device: str = "") -> Diagnosis | None:
    path = [*name.replace("::", ".").split("."), "default"][:3]
    operator = functools.reduce(lambda owner, step: getattr(owner, step, None), path, torch.ops)
    if kind != "device" and operator is not None and _cannot_be_dispatched(operator):
        kind = "factory"  # Tracing misses the fake kernel first, but one would not make it run.
    if kind not in _WHAT_TO_REGISTER:
        return None
    registered_as = "{}::{}.{}".format(*path).removesuffix(".default")
    remedy = _WHAT_TO_REGISTER[kind].format(name=registered_as, device=device.lower())
    cause = f"The custom operator `{registered_as}` {_WHAT_IS_MISSING[kind].format(device=device)}."
    return Diagnosis(f"missing_{kind}_kernel", cause, remedy, (f"torch.ops.{'.'.join(path)}",))


def _cannot_be_dispatched(operator: Any) -> bool:
    keys = ("BackendSelect", "CompositeExplicitAutograd", "CompositeImplicitAutograd")
    takes_tensors = any("Tensor" in str(argument.type) for argument in operator._schema.arguments)
    return not takes_tensors and not any(map(operator.has_kernel_for_dispatch_key, keys))
