"""Finds the settings that a compile was given and that had no effect."""

import difflib
import inspect
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import repeat
from typing import Any

import torch
import torch_tensorrt
from torch_tensorrt.dynamo import CompilationSettings, _compiler

from trt_otel.advice import catalogue, lookup
from trt_otel.analysis.graph import Op, values_of

_FIELDS = frozenset(CompilationSettings.__dataclass_fields__)
# What to compile, rather than how.
ARGUMENTS = frozenset(
    {"module", "exported_program", "ir", "inputs", "arg_inputs", "kwarg_inputs"}
    | {"method_name", "file_path"}
)
# Upstream reads these from its `**kwargs`, so no signature has them.
_READ_BY_EXPORT = {"strict", "truncate_long_and_double", "refit", "make_refittable"}
_READ_BY_TORCH_COMPILE = {
    *("debug", "truncate_long_and_double"),
    *("custom_engine_cache", "engine_cache_dir", "engine_cache_size"),
}
_NOT_UNDER_TORCH_COMPILE = {
    *("require_full_compilation", "strip_engine_weights", "release_weights_after_build"),
    *("enable_autocast", "autocast_low_precision_type"),
}
_GONE = {
    "debug": "Compile inside `with torch_tensorrt.dynamo.Debugger():` instead.",
    "use_python_runtime": "This release chooses the runtime itself. Remove the keyword.",
    "torch_executed_modules": "It works from Torch-TensorRT 2.15. Before that, name the module's "
    "operators in `torch_executed_ops`.",
    "output_format": "Pass it to `torch_tensorrt.save`.",
    "mode": "`mode` is for Inductor. Pass TensorRT's settings in `options`.",
    "options": "Pass each setting as a keyword of its own.",
}
# With these values, a keyword that is dropped asks for what happens in any case.
_HARMLESS = {"use_explicit_typing": True, "debug": False, "use_python_runtime": False}


def ignored(frontend: str, keywords: Mapping[str, Any], settings: Any) -> dict[str, str]:
    """Each keyword that had no effect, with what works instead.

    `settings` is what the compiler made of them, or None if it failed before that.
    """
    if not keywords:
        return {}
    known = _known(frontend)
    remedies = {
        name: _why_unused(name, value, frontend, settings)
        if name in known
        else _why_dropped(name, value, frontend, known)
        for name, value in keywords.items()
        if value is not None
    }
    return {name: remedy for name, remedy in remedies.items() if remedy}


def _known(frontend: str) -> frozenset[str]:
    if frontend == "torch_compile":
        return _FIELDS | _READ_BY_TORCH_COMPILE
    entry_point = _compiler.compile
    if frontend == "serialized_engine":
        entry_point = _compiler.convert_exported_program_to_serialized_trt_engine
    # Later releases keep these two in the signature and do nothing with them.
    leftovers = {"use_python_runtime", "torch_executed_modules"} - _FIELDS
    parameters = inspect.unwrap(entry_point).__kwdefaults__.keys() - leftovers
    return frozenset(parameters | _READ_BY_EXPORT | {"enable_cross_compile_for_windows"})


def _why_unused(name: str, value: Any, frontend: str, settings: Any) -> str:
    """For a setting that exists, but does nothing in these circumstances."""
    if settings is None or value is False:
        return ""
    if frontend == "torch_compile" and name in _NOT_UNDER_TORCH_COMPILE:
        return 'It works only with `torch_tensorrt.compile(ir="dynamo")`.' if value else ""
    if name == "enabled_precisions":
        is_ignored = _is_typed(settings) and not _only_float32(value)
        return _advice("precision_setting") if is_ignored else ""
    if name in ("cache_built_engines", "reuse_cached_engines") and settings.immutable_weights:
        return _advice("engine_cache_setting")
    if name == "autocast_low_precision_type" and not settings.enable_autocast:
        return "It works only together with `enable_autocast=True`."
    return ""


def _why_dropped(name: str, value: Any, frontend: str, known: Collection[str]) -> str:
    """For a keyword that this entry point does not read."""
    if value is _HARMLESS.get(name) or (name == "torch_executed_modules" and not value):
        return ""
    if name == "enabled_precisions" and _only_float32(value):
        return ""
    remedy = lookup.for_keyword(name)
    if remedy and remedy.name == "dynamic_shapes_setting" and frontend == "torch_compile":
        return (
            'Call `torch.compile(model, backend="tensorrt")` yourself, and give each range with '
            "`torch._dynamo.mark_dynamic(x, 0, min=..., max=...)`."
        )
    if remedy:
        return remedy.advice
    if name in _GONE:
        return _GONE[name]
    if name in _FIELDS:
        return 'It works with `torch_tensorrt.compile(ir="dynamo")`, and not with this call.'
    return _respelt(name, known)


def _respelt(name: str, known: Collection[str]) -> str:
    choices = [*known, "enabled_precisions"]
    match difflib.get_close_matches(name.lower(), choices, n=1):
        case ["enabled_precisions"]:
            return _advice("precision_setting")
        case [closest]:
            return f"{_advice('misspelt_setting')} Did you mean `{closest}`?"
    return f"{_advice('misspelt_setting')} Remove it."


def _advice(name: str) -> str:
    return catalogue.remedies("settings")[name].advice


def _is_typed(settings: Any) -> bool:
    """Whether the builder keeps to the graph's dtypes, as it always does in later releases."""
    explicit = getattr(settings, "use_explicit_typing", True)
    return bool(explicit or torch_tensorrt.ENABLED_FEATURES.tensorrt_rtx)


def _only_float32(precisions: Any) -> bool:
    listed = precisions if isinstance(precisions, set | frozenset | list | tuple) else [precisions]
    return all(each is torch.float32 or each is torch_tensorrt.dtype.f32 for each in listed)


def computed_dtypes(ops: Sequence[Op], settings: Any) -> tuple[str, ...]:
    """The dtypes of the operators' results, the commonest first. It makes no call for each node."""
    values = [op.node.meta["val"] for op in ops if "val" in op.node.meta]
    counts = Counter(map(getattr, values, repeat("dtype"), repeat(None)))
    if torch.float64 in counts and getattr(settings, "truncate_double", False):
        counts[torch.float32] += counts.pop(torch.float64)
    return tuple([str(dtype)[len("torch.") :] for dtype, _ in counts.most_common() if dtype])


def in_half_precision(nodes: Sequence[Any], settings: Any) -> Sequence[Any]:
    """Those that compute in 16 bits or fewer, or that the builder is free to."""
    precisions = getattr(settings, "enabled_precisions", None)  # Not in every release.
    if not _is_typed(settings) and precisions and not _only_float32(precisions):
        return nodes
    return [node for node in nodes if _is_narrow(node)]


def _is_narrow(node: Any) -> bool:
    dtype = getattr(next(values_of(node), None), "dtype", None)
    return dtype is not None and dtype.is_floating_point and dtype.itemsize <= 2
