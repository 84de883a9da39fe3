"""Finds what a graph updates in place. It reads Dynamo's graphs and ATen graphs alike."""

import inspect
import operator
from collections.abc import Iterator, Mapping
from functools import lru_cache
from importlib import import_module
from typing import Any, NamedTuple

import torch
from torch._subclasses import FakeTensor
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from trt_otel.analysis.graph import values_of

# A tensor that outlives the call, under a name that lowering keeps: an input's position among the
# tensors, or the path of a buffer or a parameter.
Slot = int | str

_IN_PLACE = {"setitem", "iadd", "isub", "imul", "itruediv", "ifloordiv", "imod", "ipow", "imatmul"}
_IN_PLACE |= {"iand", "ior", "ixor", "ilshift", "irshift"}
_NOT_OF_VALUES = {"requires_grad_", "detach_", "share_memory_", "sym_constrain_range_"}
_STATISTICS = ("running_mean", "running_var")


class _Signature(NamedTuple):
    """How a function may write to its arguments."""

    names: tuple[str, ...]
    written: tuple[str, ...]  # Always.


def in_place(module: GraphModule) -> Iterator[tuple[Node, Node]]:
    """Each node that writes to a tensor, with that tensor's node. It does not enter subgraphs."""
    for node in module.graph.nodes:
        if node.op in ("call_function", "call_method"):
            signature = _signature(node.target)
            if signature or "out" in node.kwargs:
                yield from ((node, tensor) for tensor in _written_by(node, signature))


def updates(
    subject: GraphModule | ExportedProgram, aliased: Mapping[str, Mapping[int, Slot]] = {}
) -> dict[Slot, Node]:
    """The first node that updates each slot. `aliased` has the inputs that each engine writes."""
    found = _updated(module_of(subject), aliased)
    slot_of = slots(subject) if found else {}
    written = {slot_of.get(root, slot_of_attribute(root)): node for root, node in found.items()}
    if isinstance(subject, ExportedProgram):
        results = subject.graph.output_node().args[0]
        written |= {slot: results[index] for index, slot in returned_updates(subject).items()}
    return written


def module_of(subject: GraphModule | ExportedProgram) -> GraphModule:
    return subject.graph_module if isinstance(subject, ExportedProgram) else subject


def slots(subject: GraphModule | ExportedProgram) -> dict[Node, Slot]:
    """That of each placeholder that holds a tensor."""
    specs = subject.graph_signature.input_specs if isinstance(subject, ExportedProgram) else ()
    paths = {spec.arg.name: spec.target for spec in specs}
    found: dict[Node, Slot] = {}
    position = 0
    for node in subject.graph.find_nodes(op="placeholder"):
        if path := paths.get(node.name) or node.meta.get("_lifted_buffer"):
            found[node] = _slot_of_path(path)
        elif isinstance(example_of(node), torch.Tensor):
            found[node], position = position, position + 1
    return found


def slot_of_attribute(node: Node) -> Slot:
    return _slot_of_path(str(node.target))


def returned_updates(program: ExportedProgram) -> dict[int, Slot]:
    """A decomposed program returns each update, by its position among the outputs."""
    specs = enumerate(program.graph_signature.output_specs)
    targets = {index: spec.target for index, spec in specs if "MUTATION" in spec.kind.name}
    inputs = {node.name: slot for node, slot in slots(program).items()} if targets else {}
    return {index: inputs.get(name, _slot_of_path(name)) for index, name in targets.items()}


def cache_writes(source: GraphModule, settings: Any) -> dict[Node, Node]:
    """For an engine that was not built: each input that it would update, with the new value."""
    try:
        lifting = import_module("torch_tensorrt.dynamo.lowering._buffer_lifting")
    except ModuleNotFoundError:  # Before 2.14, no engine updates an input.
        return {}
    return {
        cache: write
        for cache in source.graph.find_nodes(op="placeholder")
        for write in cache.users
        if write.args[:1] == (cache,) and isinstance(tensor := example_of(cache), torch.Tensor)
        if not write.meta.get("_trt_no_kv_alias")
        and lifting._kv_write_will_alias(write, tuple(tensor.shape), settings)
    }


def example_of(node: Node) -> Any:
    return node.meta.get("val", node.meta.get("example_value"))


def outputs_of(subject: GraphModule | ExportedProgram) -> list[Any]:
    """Flat, and without the updates that a decomposed program returns."""
    updated = returned_updates(subject) if isinstance(subject, ExportedProgram) else ()
    results = tree_leaves(subject.graph.output_node().args[0])
    return [each for index, each in enumerate(results) if index not in updated]


def storages_of(node: Node) -> set[int]:
    """Tracing keeps views and their bases in one storage, though it holds no data."""
    example = example_of(node)
    if type(example) is FakeTensor and example.layout == torch.strided:  # Nearly always.
        return {example.untyped_storage()._cdata}
    tensors = (value for value in values_of(node) if isinstance(value, torch.Tensor))
    return {each.untyped_storage()._cdata for each in tensors if each.layout == torch.strided}


def nodes_in(arguments: Any) -> list[Node]:
    found: list[Node] = []
    torch.fx.node.map_arg(arguments, found.append)
    return found


def _slot_of_path(path: str) -> str:
    """Splitting a graph and lifting a buffer both flatten its path."""
    return path.removeprefix("lifted_buf_").replace(".", "_")


def _updated(module: GraphModule, aliased: Mapping[str, Mapping[int, Slot]]) -> dict[Node, Node]:
    """By the placeholder or attribute that is written to."""
    found: dict[Node, Node] = {}
    for node, tensor in (*in_place(module), *_in_subgraphs(module, aliased)):
        if (root := base_of(tensor)).op in ("placeholder", "get_attr"):
            found.setdefault(root, node)
    return found


def _in_subgraphs(
    module: GraphModule, aliased: Mapping[str, Mapping[int, Slot]]
) -> Iterator[tuple[Node, Node]]:
    """Partitions, engines, and the bodies of `no_grad` and `autocast` blocks."""
    graph = module.graph
    calls = [(node, node.target) for node in graph.find_nodes(op="call_module")]
    for name, child in module.named_children():
        if isinstance(child, GraphModule) and name not in dict(calls).values():
            bodies = (node for node in graph.find_nodes(op="get_attr") if node.target == name)
            calls += ((user, name) for body in bodies for user in body.users)
    for call, name in calls:
        if name in aliased:
            yield from ((call, call.args[position]) for position in aliased[name])
        elif isinstance(child := module.get_submodule(name), GraphModule):
            # The operands come last, after the body and its options.
            inner = child.graph.find_nodes(op="placeholder")
            operands = dict(zip(reversed(inner), reversed(nodes_in(call.args)), strict=False))
            for root, node in _updated(child, aliased).items():
                if root in operands or root.op == "get_attr":
                    yield node, operands.get(root, root)


def base_of(node: Node) -> Node:
    """Each link is checked, since a pass may have put a copy in between."""
    own = storages_of(node)
    while True:
        for source in node.all_input_nodes:
            if own & storages_of(source):
                node = source
                break
        else:
            return node


def _written_by(node: Node, signature: _Signature | None) -> list[Node]:
    names, written = signature or ((), ())
    given = dict(zip(names, node.args, strict=False)) | node.kwargs
    if given.get("inplace") and given.get("training", True):
        written += names[:1]
    if given.get("training") or given.get("use_input_stats"):
        written += _STATISTICS
    if given.get("max_norm") and "weight" in names:  # An embedding rescales the rows that it reads.
        written += ("weight",)
    tensors = [given[name] for name in {*written, "out"} if name in given]
    return nodes_in(tensors) if tensors else []


@lru_cache(maxsize=1024)
def _signature(target: Any) -> _Signature | None:
    """None for the many functions that write to nothing."""
    if inspect.isbuiltin(target) and "_norm" in target.__name__:  # It has no signature.
        target = getattr(torch.ops.aten, target.__name__, target)
    if isinstance(target, torch._ops.OpOverloadPacket):
        target = getattr(target, target.overloads()[0])
    name = str(getattr(target, "__name__", target)).partition(".")[0]
    names: tuple[str, ...] = ()
    written: tuple[str, ...] = ()
    if isinstance(target, torch._ops.OpOverload):
        arguments = target._schema.arguments
        names = tuple(each.name for each in arguments)
        if torch.Tag.inplace_view not in target.tags:
            written = tuple(a.name for a in arguments if a.alias_info and a.alias_info.is_write)
    elif name.strip("_") in _IN_PLACE or _ends_like_an_update(name, target):
        names = written = ("input",)
    elif inspect.isfunction(target):
        names = tuple(inspect.signature(target).parameters)
    may_write = written or not {"inplace", "max_norm", *_STATISTICS}.isdisjoint(names)
    return _Signature(names, written) if may_write and name not in _NOT_OF_VALUES else None


def _ends_like_an_update(name: str, target: Any) -> bool:
    is_pythons = getattr(operator, name, None) is target  # `and_` and `or_`.
    return name.endswith("_") and not name.endswith("__") and not is_pythons
