"""Has `torch.autocast` give the dtypes that it would on a GPU.

The CPU's autocast is turned on in its place, and is given the GPU's rules. There is only that one,
because a model that asks for `x.device.type` means the GPU's too.
"""

import functools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree

from trt_otel.nogpu import placing, unseen
from trt_otel.runtime.patching import Patches

_KEY = "AutocastCPU"
_ITSELF = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastCPU)
# torch ships its lists of operators, which change with each release, only in this header.
_HEADER = Path(torch.__file__).parent / "include" / "ATen" / "autocast_mode.h"

Rule = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]
_libraries: dict[str, Any] = {}  # Their kernels last as long as they do.


def install() -> None:
    patches = Patches()
    patches.replace(torch.autocast, "__init__", _for_the_cpu(torch.autocast.__init__))
    for name in ("__enter__", "__exit__"):
        patches.replace(torch.autocast, name, _mirrored(getattr(torch.autocast, name)))


def _for_the_cpu(initialize: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(initialize)
    @unseen.by_dynamo
    def for_the_cpu(
        self: Any, device_type: str, dtype: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        if device_type == "cpu" or placing.on_the_cpu(device_type) is placing.CPU:
            _use_the_rules_of_the_gpu()
            device_type, dtype = "cpu", dtype or torch.get_autocast_dtype("cuda")
        initialize(self, device_type, dtype, *args, **kwargs)

    return for_the_cpu


def _mirrored(step: Callable[..., Any]) -> Callable[..., Any]:
    """A model may ask whether autocast is on for the GPU."""

    @functools.wraps(step)
    @unseen.by_dynamo
    def mirrored(self: Any, *args: Any) -> Any:
        result = step(self, *args)
        enabled = torch.is_autocast_enabled("cpu")
        torch.set_autocast_enabled("cuda", enabled)
        torch.set_autocast_dtype("cuda", torch.get_autocast_dtype("cpu") if enabled else torch.half)
        return result

    return mirrored


@functools.cache
def _use_the_rules_of_the_gpu() -> None:
    library = _libraries["aten"] = torch.library.Library("aten", "IMPL")
    rules = dict(_rules())
    for name in torch._C._dispatch_get_registrations_for_dispatch_key(_KEY):
        if name.startswith("aten::") and name.removeprefix("aten::") not in rules:
            placing.override(library, name, torch.library.fallthrough_kernel, _KEY)
    for name, rule in rules.items():
        placing.override(library, name, functools.partial(_call, rule, placing.aten(name)), _KEY)


def _rules() -> Iterator[tuple[str, Rule]]:
    header = _HEADER.read_text(encoding="utf-8").replace("\\\n", "")
    for macro, rule in (
        ("LOWER_PRECISION_FP", _lower),
        ("FP32", _float32),
        ("FP32_SET_OPT_DTYPE", _result_in_float32),
        ("PROMOTE", _widest),
    ):
        (listed,) = re.findall(rf"#define AT_FORALL_{macro}\(_\)(.*)", header)
        for name in re.findall(r"\b_\((.*?)\)", listed):
            yield name.replace(", ", "."), rule
    yield from (("norm.Scalar", _float32), ("norm.ScalarOpt_dim", _float32))


@unseen.by_dynamo
def _call(rule: Rule, operator: Any, /, *args: Any, **kwargs: Any) -> Any:
    with torch._C._ExcludeDispatchKeyGuard(_ITSELF):
        return rule(operator, args, kwargs)


def _is_eligible(value: object) -> bool:
    return (
        isinstance(value, torch.Tensor)
        and value.is_floating_point()
        and value.dtype != torch.float64
    )


def _in(dtype: Any, operator: Any, args: Any, kwargs: Any) -> Any:
    def cast(value: Any) -> Any:
        return value.to(dtype) if _is_eligible(value) and value.dtype != dtype else value

    args, kwargs = _pytree.tree_map(cast, (args, kwargs))
    return operator(*args, **kwargs)


def _lower(operator: Any, args: Any, kwargs: Any) -> Any:
    return _in(torch.get_autocast_dtype("cpu"), operator, args, kwargs)


_float32 = functools.partial(_in, torch.float32)


def _result_in_float32(operator: Any, args: Any, kwargs: Any) -> Any:
    given = dict(zip((each.name for each in operator._schema.arguments), args, strict=False))
    if _is_eligible(args[0]) and (given | kwargs).get("dtype") is None:
        kwargs = kwargs | {"dtype": torch.float32}
    return operator(*args, **kwargs)


def _widest(operator: Any, args: Any, kwargs: Any) -> Any:
    dtypes = {each.dtype for each in _pytree.tree_leaves(args) if _is_eligible(each)}
    return (_float32 if torch.float32 in dtypes else _lower)(operator, args, kwargs)
