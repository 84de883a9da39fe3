"""Finds the first node whose value a step no longer computes.

Decomposition makes a new graph, so nodes are matched by their values and not by their names.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from trt_otel.analysis.hazards import writes
from trt_otel.analysis.hazards.writes import Slot
from trt_otel.control.verify.program import Program, Step
from trt_otel.control.verify.running import Key, Output, Run, tensors_in

_BUCKETS = 61  # A prime, so that no usual transposition leaves the sums as they were.


class _Sketch(NamedTuple):
    """A tensor in a few numbers, whatever its shape."""

    size: int
    norm: float
    sums: Any


class _Sketching(Run):
    def __init__(self, tensors: Mapping[Slot, Any]) -> None:
        super().__init__(tensors)
        self.steps: dict[Node, Step] = {}  # In running order.
        self.sketches: dict[Node, list[_Sketch]] = {}
        self.updates: defaultdict[Node, list[Node]] = defaultdict(list)  # Those that a node reads.
        self.writers: dict[int, Node] = {}  # By storage, the last to write to it in place.
        self._written: list[Any] = []  # While they live, no other storage has their ids.

    def evaluate(self, step: Step, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        given = tensors_in((args, kwargs))
        versions = [_version(tensor) for tensor in given]
        self.updates[step.node] += self.writers_of(given)
        value = super().evaluate(step, args, kwargs)
        written = [t for t, version in zip(given, versions, strict=True) if _version(t) != version]
        self.writers |= {tensor.untyped_storage()._cdata: step.node for tensor in written}
        self.steps[step.node] = step
        self.sketches[step.node] = list(map(_sketch, written or tensors_in(value)))
        self._written += written
        return value

    def writers_of(self, tensors: Iterable[Any]) -> list[Node]:
        storages = (tensor.untyped_storage()._cdata for tensor in tensors)
        return [self.writers[storage] for storage in storages if storage in self.writers]


def first_lost(
    before: Program,
    after: Program,
    keys: Collection[Key],
    tensors: Mapping[Slot, Any],
    tolerance: float,
) -> Step | None:
    """Walks back from what differs, through values that `after` does not have."""
    old, new = _Sketching(tensors), _Sketching(tensors)
    outcome = old.outcome(before)
    new.outcome(after)
    by_size = defaultdict(list)
    constants = (value for value in after.held.values() if torch.is_tensor(value))
    for sketches in (*new.sketches.values(), map(_sketch, tensors_in([*constants, tensors]))):
        for sketch in sketches:
            by_size[sketch.size].append(sketch.sums)

    def is_kept(sketch: _Sketch) -> bool:
        gaps = ((sums - sketch.sums).norm() for sums in by_size[sketch.size])
        return any(gap <= tolerance * sketch.norm for gap in gaps)

    pending = [node for key in keys for node in _makers(before, key)]
    pending += old.writers_of(tensors_in([outcome.get(key) for key in keys]))
    lost: set[Node] = set()
    for node in pending:
        if node in old.steps and node not in lost and not all(map(is_kept, old.sketches[node])):
            lost.add(node)
            step = old.steps[node]
            pending += [*writes.nodes_in((step.args, step.kwargs)), *old.updates[node]]
    return next((step for node, step in old.steps.items() if node in lost), None)


def _makers(program: Program, key: Key) -> list[Node]:
    """The node of an output, or of a slot's new value."""
    if not isinstance(key, Output):
        return [new for old, new in program.write_backs.items() if program.slots.get(old) == key]
    results = torch.utils._pytree.tree_leaves(program.steps[-1].args[0])
    shown = [each for index, each in enumerate(results) if index not in program.hidden]
    return writes.nodes_in(shown[key.position : key.position + 1])


def _version(tensor: Any) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


def _sketch(tensor: Any) -> _Sketch:
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    flat = tensor.flatten().double().nan_to_num(1e30, 2e30, -2e30)
    rows = torch.nn.functional.pad(flat, (0, -len(flat) % _BUCKETS)).view(-1, _BUCKETS)
    return _Sketch(len(flat), float(flat.norm()), rows.sum(0).cpu())
