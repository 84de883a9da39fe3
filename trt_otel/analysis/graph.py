"""Reads FX graphs: their nodes, operator names, shapes. Nothing here adds a shape guard."""

import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch._subclasses import FakeTensor
from torch_tensorrt.dynamo.conversion._ConverterRegistry import ConverterRegistry

from trt_otel.records import Engine, Fallback, Section, UnmatchedExclusion

CALLS = ("call_function", "call_method", "call_module")


class Op(NamedTuple):
    """A node as it was. Partitioners and later passes erase and rewrite the node itself."""

    node: Any
    target: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    inputs: list[Any]
    name: str = ""  # Given where a splitter has its own names for operators.

    @property
    def operator(self) -> str:
        return self.name or operator_name(self.target, self.args)

    @property
    def is_getitem(self) -> bool:
        return self.target is operator.getitem


class Refusal(NamedTuple):
    reason: str
    detail: str = ""
    remedy: str = ""
    condition: str = ""  # In the validator's source.


@dataclass
class Block:
    """Nodes that a partitioner put together: a would-be engine, or a stretch of PyTorch."""

    nodes: list[Any]
    name: str = ""  # Empty for PyTorch.
    id: int | None = None
    forced: bool = False

    @property
    def is_engine(self) -> bool:
        return bool(self.name) and not self.forced


@dataclass
class Layout:
    """Where every node of a graph ended up."""

    node_count: int
    fallbacks: tuple[Fallback, ...]
    engines: dict[str, Engine]  # By name, forced ones included.
    sections: tuple[Section, ...] = ()
    flops_coverage: float | None = None
    uncounted_operators: tuple[str, ...] = ()
    engine_flops: int | None = None
    half_precision_flops: int | None = None


@dataclass
class GraphFacts:
    """The lowered graph, and what the compiler has decided about it so far."""

    location: tuple[str, int]  # The compile call or the frame, for a node with no line.
    settings: Any = None
    no_gpu: bool = False
    in_compile_module: bool = False
    traced_ops: list[Op] = field(default_factory=list)  # Dynamo's graph, before decomposition.
    ops: list[Op] | None = None
    # Each node that a support check was asked about, with None if it was accepted.
    verdicts: dict[Any, Refusal | None] = field(default_factory=dict)
    accepted: int = 0
    traced_targets: set[Any] = field(default_factory=set)
    # For a supported node, the size of its block as `min_block_size` counts it.
    block_sizes: dict[Any, int] = field(default_factory=dict)
    blocks: list[Block] | None = None  # Set inside a partitioner call.
    partitioned: bool = False
    optimum: dict[Any, int] = field(default_factory=dict)  # Each symbol of the dynamic shapes.
    origins: dict[Any, Any] = field(default_factory=dict)  # Each node's, in the first graph.
    nodes_by_line: dict[str, dict[int, Any]] = field(default_factory=dict)  # In generated code.
    # By the id of a node's stack trace: that text, and every frame of the user's behind it.
    whole_stacks: Mapping[int, tuple[str, Sequence[tuple[str, int]]]] = field(default_factory=dict)
    constants: dict[str, Any] = field(default_factory=dict)  # Those that forced nodes read.
    layout: Layout | None = None
    unmatched_exclusions: tuple[UnmatchedExclusion, ...] = ()

    @property
    def min_block_size(self) -> float:
        """The setting, unless there is none or the compiler is about to fail on its type."""
        size = getattr(self.settings, "min_block_size", 1)
        return size if isinstance(size, int | float) else 1

    @property
    def all_accepted(self) -> bool:
        return bool(self.verdicts) and not any(self.verdicts.values())


def snapshot(module: Any) -> list[Op]:
    return [
        Op(node, node.target, node.args, node.kwargs, node.all_input_nodes)
        for node in module.graph.nodes
        # Export's input checks are a submodule, but no part of the model.
        if node.op in CALLS and node.target != "_guards_fn"
    ]


def op_of(node: Any) -> Op:
    return Op(node, node.target, node.args, node.kwargs, node.all_input_nodes)


def qualified_name(target: Any) -> str:
    return str(ConverterRegistry.qualified_name_or_str(target))


def unwrapped(target: Any, args: Sequence[Any]) -> Any:
    """A custom operator that mutates its inputs is hidden in a wrapper."""
    wrapped = args and getattr(target, "__name__", "").startswith("auto_functionalized")
    return args[0] if wrapped else target


def operator_name(target: Any, args: Sequence[Any]) -> str:
    return qualified_name(unwrapped(target, args))


def values_of(node: Any) -> Iterator[Any]:
    """The node's example outputs: fake tensors, tensor metadata or symbolic numbers."""
    meta = node.meta
    if "val" in meta and type(meta["val"]) is FakeTensor:  # Nearly always.
        yield meta["val"]
        return
    pending = [meta.get("val", meta.get("example_value", meta.get("tensor_meta")))]
    while pending:
        value = pending.pop(0)
        if isinstance(value, list | tuple) and not hasattr(value, "shape"):
            pending[:0] = value
        elif value is not None:
            yield value


def dtypes_of(nodes: Sequence[Any]) -> tuple[str, ...]:
    return tuple(
        str(getattr(value, "dtype", type(value).__name__)).removeprefix("torch.")
        for node in nodes
        for value in values_of(node)
    )


def shapes_of(nodes: Sequence[Any]) -> tuple[str, ...]:
    return tuple(
        f"[{', '.join(map(str, getattr(value, 'shape', ())))}]"
        for node in nodes
        for value in values_of(node)
    )


def shape_range(given: Any) -> str:
    """Of a `torch_tensorrt.Input`, such as `[1..8, 16]`."""
    shape = given.shape
    least, most = (
        (shape["min_shape"], shape["max_shape"]) if isinstance(shape, dict) else [shape] * 2
    )
    sizes = (str(a) if a == b else f"{a}..{b}" for a, b in zip(least, most, strict=True))
    return f"[{', '.join(sizes)}]"


def optimum_of(module: Any, inputs: Sequence[Any]) -> dict[Any, int]:
    """The `opt_shape` value of each symbol in the graph's inputs."""
    tensors = [
        value
        for node in module.graph.find_nodes(op="placeholder")
        for value in values_of(node)
        if hasattr(value, "shape")
    ]
    return {
        size.node.expr: best
        for tensor, given in zip(tensors, inputs, strict=False)
        if isinstance(shape := getattr(given, "shape", None), dict)
        for size, best in zip(tensor.shape, shape.get("opt_shape", ()), strict=False)
        if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol
    }


def concrete_shape(value: Any, optimum: dict[Any, int]) -> list[int]:
    return [size if type(size) is int else _concrete(size, optimum) for size in value.shape]


def bytes_of(node: Any, optimum: dict[Any, int]) -> int:
    return sum(
        math.prod(concrete_shape(value, optimum)) * value.dtype.itemsize
        for value in values_of(node)
        if hasattr(value, "shape")
    )


def _concrete(size: Any, optimum: dict[Any, int]) -> int:
    """At the optimum, or else at the traced example. A data-dependent size counts as 1."""
    expression = size.node.expr.xreplace(optimum)
    if isinstance(expression, int) or expression.is_Integer:
        return int(expression)
    return 1 if size.node.hint is None else int(size.node.hint)
