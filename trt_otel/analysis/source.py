"""Finds the user's own line, module and model behind a node or a call."""

import os
import re
import sysconfig
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import torch
import torch_tensorrt

from trt_otel.analysis.graph import Op

Location = tuple[str, int]

MOST_LOCATIONS = 8

_FRAME = re.compile(r'File "(.+)", line (\d+), in ')
_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_FRAMEWORK = (
    *(os.path.dirname(package.__file__) + os.sep for package in (torch, torch_tensorrt)),
    *(os.path.join(_PACKAGE, part, "") for part in ("control", "hooks", "nogpu", "profiling")),
    "torch/",  # The nodes that torch adds itself have such a path.
    "<eval_with_key>",
    "<frozen ",
)
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep


def _is_installed(file: str) -> bool:
    return "site-packages" in file or "dist-packages" in file


def is_framework(file: str) -> bool:
    standard = file.startswith(_STANDARD_LIBRARY) and not _is_installed(file)
    return standard or file.startswith(_FRAMEWORK)


@lru_cache(maxsize=1024)
def _location_in(stack_trace: str) -> Location | None:
    """The innermost line outside installed packages, or else the innermost outside torch."""
    frames = [(file, int(line)) for file, line in _FRAME.findall(stack_trace)]
    frames = [frame for frame in frames if not is_framework(frame[0])]
    frames = [frame for frame in frames if not _is_installed(frame[0])] or frames
    return frames[-1] if frames else None


def locations_of(ops: Iterable[Op]) -> list[Location]:
    """The first few distinct lines."""
    found: dict[Location, None] = {}
    for stack_trace in dict.fromkeys([op.node.meta.get("stack_trace") for op in ops]):
        if stack_trace and (location := _location_in(stack_trace)):
            found[location] = None
            if len(found) == MOST_LOCATIONS:
                break
    return list(found)


def as_text(locations: Iterable[Location]) -> tuple[str, ...]:
    return tuple(f"{file}:{line}" for file, line in locations if file)


def base_name(operator: str) -> str:
    """ "torch.ops.aten._log_softmax.default" and "aten::log_softmax" are both "log_softmax"."""
    parts = operator.strip().removeprefix("torch.ops.").replace("::", ".").split(".")
    is_function = parts[0] in ("torch", "F", "_operator", "operator", "math")
    return parts[-1 if is_function or len(parts) == 1 else 1].strip("_").lower()


def counterparts(lowered: Iterable[Op], traced: Iterable[Op]) -> dict[Any, Op]:
    """For a lowered node, the call in Dynamo's graph to take its line from.

    Before 2.15, `torch.compile` loses the lines of lowered nodes. Dynamo's graph still has them,
    and is trusted for an operator only if both graphs have just as many calls of that name.
    """
    traced_by_name = _by_name(traced)
    return {
        op.node: original
        for name, ops in (_by_name(lowered).items() if traced_by_name else ())
        if len(ops) == len(traced_by_name[name])
        for op, original in zip(ops, traced_by_name[name], strict=True)
        if not op.node.meta.get("stack_trace")
    }


def _by_name(ops: Iterable[Op]) -> defaultdict[str, list[Op]]:
    by_name = defaultdict(list)
    for op in ops:
        by_name[base_name(_short_name(op.target))].append(op)
    return by_name


def _short_name(target: Any) -> str:
    if isinstance(target, torch._ops.OpOverload):
        return str(target)
    return str(getattr(target, "__name__", target))


def module_path(op: Op) -> str:
    stack = list((op.node.meta.get("nn_module_stack") or {}).values())
    # Neither Dynamo's name for the root module, nor torch's placeholder for no module.
    path = re.sub(
        r"^[LG]\['\w+'\]|^_empty_nn_module_stack.*", "", str(stack[-1][0]) if stack else ""
    )
    return re.sub(r"\.?_modules\['([^']*)'\]", r".\1", path).lstrip(".")


def class_name(model: Any) -> str:
    """The root module's class. An exported program remembers it on its nodes."""
    if not isinstance(model, torch.fx.GraphModule | torch.export.ExportedProgram):
        if isinstance(model, torch.nn.Module):
            return type(getattr(model, "_orig_mod", model)).__name__
        return str(getattr(model, "__name__", ""))
    for node in model.graph.nodes:
        for path, kind in (node.meta.get("nn_module_stack") or {}).values():
            if not path:
                return str(getattr(kind, "__name__", kind)).rpartition(".")[2]
    return type(model).__name__
