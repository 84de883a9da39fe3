"""The nodes that a pass may take for needless, though the answer needs them."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node

from trt_otel.analysis import privacy
from trt_otel.analysis.graph import Op
from trt_otel.analysis.hazards import writes

_aten = torch.ops.aten
_COPIES = {
    **dict.fromkeys(("clone", "contiguous"), "call_method"),
    **dict.fromkeys((torch.clone, _aten.clone.default, _aten.contiguous.default), "call_function"),
}
_OF_A_MODULE = re.compile(r"^[^\[]*G\[|L\['self'\]|\._(modules|buffers|parameters)\b|defaults__")


def numbers(module: GraphModule) -> dict[Node, str]:
    """Each `.item()` of an input that can differ from call to call, with the input's name.

    Dynamo passes a Python float in the same way, once it has changed or under `dynamic=True`.
    """
    found = {}
    for node in module.graph.find_nodes(op="call_method", target="item"):
        tensor = node.args[0]
        while tensor.op == "call_method" and tensor.target in ("clone", "contiguous", "detach"):
            tensor = tensor.args[0]
        source = source_of(tensor)
        has_changed = "as_tensor" in source and torch._dynamo.config.assume_static_by_default
        if source and (has_changed or not _OF_A_MODULE.search(source)):
            found[node] = privacy.of_a_source(source)
    return found


def returned_copies(outputs: Sequence[Any]) -> dict[int, Node]:
    """By position, each output that is a copy and shares its memory with no other."""
    nodes = {index: each for index, each in enumerate(outputs) if isinstance(each, Node)}
    candidates = {index: node for index, node in nodes.items() if node.target in _COPIES}
    return {
        index: node
        for index, node in candidates.items()
        if writes.base_of(node) is node
        if not any(writes.base_of(other) is node for i, other in nodes.items() if i != index)
    }


def is_shared(outputs: Sequence[Any], position: int) -> bool:
    """Whether that output is now an input, or the same tensor as another output."""
    node = outputs[position] if position < len(outputs) else None
    return isinstance(node, Node) and (node.op == "placeholder" or outputs.count(node) > 1)


def source_of(placeholder: Node) -> str:
    """Dynamo's expression for an input, such as `L['self']._buffers['steps']`."""
    name = getattr(getattr(placeholder.meta.get("grapharg"), "source", None), "name", "")
    return str(name() if callable(name) else name)


class Copies:
    """The copies in a graph that also writes in place. `ops` is that graph, as it is now."""

    def __init__(self, module: GraphModule, ops: Sequence[Op]) -> None:
        find = module.graph.find_nodes
        self._kept = [node for target, op in _COPIES.items() for node in find(op=op, target=target)]
        self._writes = list(writes.in_place(module)) if self._kept else []
        self._ops = ops
        self._results = module.graph.output_node().all_input_nodes

    @property
    def matter(self) -> bool:
        return bool(self._kept and self._writes)

    def missed(self) -> Iterator[Node]:
        """Those that have gone since the last call, if that shows in a later read."""
        if not self._writes or not (gone := [node for node in self._kept if node._erased]):
            return
        self._kept = [node for node in self._kept if not node._erased]
        order = {op.node: index for index, op in enumerate(self._ops)}
        # For each storage, the copies that kept it apart from others which are now the same.
        merged: dict[int, dict[int, Node]] = {}
        for copy in sorted(gone, key=order.__getitem__):
            sources = writes.storages_of(self._ops[order[copy]].inputs[0])
            for own, source in zip(writes.storages_of(copy), sources, strict=False):
                if own != source:
                    merged[own] = merged.setdefault(source, {source: copy})
                    merged[own][own] = copy
        last_reads = self._last_reads()
        for write, tensor in self._writes:
            for storage in writes.storages_of(tensor) & merged.keys():
                own = merged[storage][storage]
                if storage in writes.storages_of(own) and _repeats(self._ops[order[own]].inputs[0]):
                    yield own
                for other, copy in merged[storage].items():
                    is_read_later = order[copy] < order[write] < last_reads.get(other, -1)
                    if other != storage and is_read_later:
                        yield max(copy, own, key=order.__getitem__)

    def _last_reads(self) -> dict[int, int]:
        """Asking a tensor for its size is no read."""
        writers = {node for node, _ in self._writes}
        reads = [
            op.inputs if op.node in writers or writes.storages_of(op.node) else ()
            for op in self._ops
        ]
        return {
            storage: index
            for index, inputs in enumerate((*reads, self._results))
            for each in inputs
            for storage in writes.storages_of(each)
        }


def _repeats(node: Node) -> bool:
    """Whether it was expanded, so that a write to one element would change many."""
    example = writes.example_of(node)
    pairs = zip(example.stride(), example.shape, strict=True)
    # Comparing a symbolic size would add a guard.
    return any(type(a) is int and a == 0 and (type(b) is not int or b > 1) for a, b in pairs)
