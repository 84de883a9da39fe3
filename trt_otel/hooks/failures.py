"""Says what kind of failure an exception is, and who is at fault."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from trt_otel.control.policy import FallbackError
from trt_otel.records import Failure, Fallback, reasons


class ErrorSite(NamedTuple):
    error: BaseException
    phase: str
    operator: str = ""


_BY_PHASE = {
    "export": "tracing",
    "dynamo": "tracing",
    "decompose": "tracing",
    "unlift": "tracing",
    "lower": "lowering",
    "support": "partitioning",
    "partition": "partitioning",
    "prepare": "conversion",
    "engine": "conversion",
    "convert": "conversion",
    "build": "build",
}

_NAME = r"(\w+(?:::|\.)\w+(?:\.\w+)?)"
_FAKE = 'Register its shapes with `@torch.library.register_fake("{0}")`.'
_DEVICE = 'Register a kernel with `torch.library.register_kernel("{0}", "{1}")`.'
_FACTORY = (
    "It has no tensor input to choose a device by: register it under `CompositeExplicitAutograd` "
    'or `BackendSelect`, as in `torch.library.impl("{0}", "CompositeExplicitAutograd")`.'
)
# torch tells these apart only in its messages.
_MISSING_KERNELS = [
    (re.compile(pattern, re.DOTALL), category, remedy)
    for pattern, category, remedy in (
        (rf"no fake impl registered for <CustomOpDef\({_NAME}", "missing_fake_kernel", _FAKE),
        (rf"{_NAME}: attempted to run this operator with Meta", "missing_fake_kernel", _FAKE),
        (rf"Could not run '{_NAME}' with arguments from the 'Meta'", "missing_fake_kernel", _FAKE),
        (rf"no tensor arguments.*? for schema {_NAME}", "missing_factory_kernel", _FACTORY),
        (
            rf"Could not run '{_NAME}' with arguments from the '(\w+)'",
            "missing_device_kernel",
            _DEVICE,
        ),
        (rf"{_NAME} does not have a kernel registered for (\w+)", "missing_device_kernel", _DEVICE),
    )
]


def causes(error: BaseException) -> Iterator[BaseException]:
    """The error, then each one that it wraps."""
    seen: set[int] = set()
    cause: BaseException | None = error
    while cause is not None and id(cause) not in seen:
        seen.add(id(cause))
        yield cause
        cause = getattr(cause, "inner_exception", None) or cause.__cause__ or cause.__context__


def describe(
    error: BaseException,
    site: ErrorSite | None,
    fallbacks: Sequence[Fallback],
    tensorrt_errors: Sequence[str],
    *,
    swallowed: bool,
) -> Failure:
    phase = site.phase if site else "unattributed"
    category, operators, remedy = _classify(error, phase, fallbacks)
    if site and site.operator and not operators:
        operators = (site.operator,)
    return Failure(
        error_type=type(error).__name__,
        category=category,
        phase=phase,
        message=str(error).strip(),
        operators=operators,
        tensorrt_message="\n".join(dict.fromkeys(tensorrt_errors)),
        remedy=remedy,
        swallowed=swallowed,
    )


def _classify(
    error: BaseException, phase: str, fallbacks: Sequence[Fallback]
) -> tuple[str, tuple[str, ...], str]:
    if not isinstance(error, Exception):
        return "interrupted", (), ""
    if isinstance(error, FallbackError):
        return "fallback_forbidden", _operators(error.fallbacks), ""
    if isinstance(error, AssertionError) and "require_full_compilation" in str(error):
        return "full_compilation_required", _operators(fallbacks), ""
    for cause in causes(error):
        if isinstance(cause, MemoryError) or type(cause).__name__ == "OutOfMemoryError":
            return "out_of_memory", (), ""
        if missing := _missing_kernel(cause):
            return missing
    return _BY_PHASE.get(phase, "other"), (), ""


def _operators(fallbacks: Sequence[Fallback]) -> tuple[str, ...]:
    at_fault = [f for f in fallbacks if f.kind != reasons.COLLATERAL] or fallbacks
    return tuple(dict.fromkeys(fallback.operator for fallback in at_fault))


def _missing_kernel(error: BaseException) -> tuple[str, tuple[str, ...], str] | None:
    # Fake tensors have an exception of this name, which holds the operator; so has Torch-TensorRT.
    if type(error).__name__ == "UnsupportedOperatorException" and hasattr(error, "func"):
        return _kernel_failure("missing_fake_kernel", _FAKE, str(error.func))
    message = str(error)[:4000]
    for pattern, category, remedy in _MISSING_KERNELS:
        if match := pattern.search(message):
            return _kernel_failure(category, remedy, *match.groups())
    return None


def _kernel_failure(
    category: str, remedy: str, name: str, device: str = ""
) -> tuple[str, tuple[str, ...], str]:
    namespace, operator, overload, *_ = [*name.replace("::", ".").split("."), "default"]
    suffix = "" if overload == "default" else f".{overload}"
    return (
        category,
        (f"torch.ops.{namespace}.{operator}.{overload}",),
        remedy.format(f"{namespace}::{operator}{suffix}", device.lower()),
    )
