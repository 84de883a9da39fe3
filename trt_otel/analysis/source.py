"""Finds the user's own line, module and model behind a node or a call."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import torch

from trt_otel.analysis.graph import GraphFacts
from trt_otel.runtime.stack import Location, is_framework, users_frame

MOST_LOCATIONS = 8

_FRAME = re.compile(r'File "(.+)", line (\d+), in (.*)(?:\n    (.*))?')
# By class, the child that is the model.
_WRAPPERS = {
    "OptimizedModule": "_orig_mod",
    "DistributedDataParallel": "module",
    "DataParallel": "module",
    "FullyShardedDataParallel": "_fsdp_wrapped_module",
    "ActivationWrapper": "_checkpoint_wrapped_module",
    "CheckpointWrapper": "_checkpoint_wrapped_module",
    "AveragedModel": "module",
}


class Place(NamedTuple):
    """Where a node comes from."""

    file: str
    line: int
    approximate: bool  # The line is an enclosing frame's, or a neighbouring node's.
    module_path: str


def place_of(graph: GraphFacts, node: Any, *, innermost: bool = False) -> Place:
    """A node that a lowering pass made has no line, and takes a neighbour's or the compile's.

    With `innermost`, a library's line wins over the user's call of that library.
    """
    nearest = chain([node], getattr(node, "users", ()), node.all_input_nodes)
    for each in (graph.origins.get(each, each) for each in nearest):
        if locations := locations_of(graph, [each], innermost):
            own = each is graph.origins.get(node, node)
            exact = own and not _may_be_in_a_helper(graph, each)
            return Place(*locations[0], not exact, module_path(each))
    return Place(*graph.location, True, module_path(node))


def locations_of(
    graph: GraphFacts, nodes: Sequence[Any], innermost: bool = False
) -> list[Location]:
    """The first few distinct lines."""
    origins, stacks = graph.origins, graph.whole_stacks
    found: dict[Location | None, None] = {None: None}
    for node in nodes:
        meta = (origins[node] if node in origins else node).meta  # noqa: SIM401 (it is no call)
        if "stack_trace" in meta and (text := meta["stack_trace"]):
            whole = stacks.get(id(text))
            found[_line_in(whole[1] if whole else text, innermost)] = None
            if len(found) > MOST_LOCATIONS:
                break
    return [location for location in found if location]


@lru_cache(maxsize=1024)
def _line_in(stack: Sequence[Location] | str, innermost: bool) -> Location | None:
    if isinstance(stack, str):
        stack = [(file, int(line)) for file, line, _, _ in _FRAME.findall(stack)]
    outside = [frame for frame in stack if not is_framework(frame[0])]
    return users_frame(outside[-1:] if innermost else outside)


def _may_be_in_a_helper(graph: GraphFacts, node: Any) -> bool:
    """A program that we did not see exported has only the frames named `forward`.

    Its line is doubtful if it calls something, and names neither the operator nor its module.
    """
    text = node.meta["stack_trace"]
    frames = [frame for frame in _FRAME.findall(text) if not is_framework(frame[0])]
    if graph.traced_ops or id(text) in graph.whole_stacks or frames[-1][2] != "forward":
        return False
    function = str(node.meta.get("torch_fn", ("", ""))[1]).rpartition(".")[2].strip("_")
    modules = [part for part in module_path(node).split(".") if not part.isdigit()]
    words = set(re.findall(r"(\w+?)_?\s*[(\[]", frames[-1][3]))
    return bool(words) and words.isdisjoint({function, base_name(str(node.target)), *modules[-1:]})


def as_text(locations: Iterable[Location]) -> tuple[str, ...]:
    return tuple(f"{file}:{line}" for file, line in locations if file)


def base_name(operator: str) -> str:
    """ "torch.ops.aten._log_softmax.default" and "aten::log_softmax" are both "log_softmax"."""
    parts = operator.strip().removeprefix("torch.ops.").replace("::", ".").split(".")
    is_function = parts[0] in ("torch", "F", "_operator", "operator", "math")
    return parts[-1 if is_function or len(parts) == 1 else 1].strip("_").lower()


def module_path(node: Any) -> str:
    stack = list((node.meta.get("nn_module_stack") or {}).values())
    return clean_module_path(str(stack[-1][0]) if stack else "")


def clean_module_path(text: str) -> str:
    """Without Dynamo's name for the root module, and torch's placeholder for no module."""
    path = re.sub(r"^[LG]\['\w+'\]|^_empty_nn_module_stack.*", "", text)
    return re.sub(r"\.?_modules\['([^']*)'\]", r".\1", path).lstrip(".")


def class_name(model: Any) -> str:
    """The root module's class, inside any wrappers. An exported program has it on its nodes."""
    if not isinstance(model, torch.fx.GraphModule | torch.export.ExportedProgram):
        if isinstance(model, torch.nn.Module):
            return _own_class(type(unwrapped(model))).__name__
        return str(getattr(model, "__name__", ""))
    for node in model.graph.nodes:
        stack = list((node.meta.get("nn_module_stack") or {}).values())
        if stack and not stack[0][0]:
            names = (str(getattr(kind, "__name__", kind)).rpartition(".")[2] for _, kind in stack)
            if name := next((name for name in names if name not in _WRAPPERS), ""):
                return name
    return type(model).__name__


def unwrapped(module: torch.nn.Module) -> torch.nn.Module:
    """The user's model, from inside those wrappers that only distribute, average or compile it."""
    for kind in type(module).__mro__:
        name = _WRAPPERS.get(kind.__name__)
        if name and (inner := module._modules.get(name)) is not None:
            return unwrapped(inner)
    return module


def _own_class(kind: type) -> type:
    """`fully_shard`, `replicate` and parametrizations put a subclass in place of the user's."""
    base = kind.__bases__[-1]
    is_made = kind.__name__ in (
        prefix + base.__name__ for prefix in ("FSDP", "DDP", "Parametrized")
    )
    return _own_class(base) if is_made and kind.__module__.startswith("torch.") else kind
