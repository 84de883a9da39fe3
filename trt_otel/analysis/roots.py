"""Finds the refusals that only follow from another one, so that they can be shown as one finding.

One call can be lowered to several refused operators. And a complex result brings more with it:
whatever takes it apart, and what `abs` and `angle` of it are lowered to.
"""

from collections.abc import Collection, Sequence
from typing import Any

from trt_otel.analysis.graph import GraphFacts, Op, values_of
from trt_otel.analysis.source import base_name

_COMPLEX_PARTS = {"view_as_real", "view_as_complex", "complex", "conj", "hypot", "atan2"}
_COPIES = {"reshape_copy", "clone", "getitem"}
_MOST_ASKED = 8  # Nodes of one operator that must agree on the root.
_FURTHEST = 64  # Nodes looked at for each one.


def find(graph: GraphFacts, ops: dict[Any, Op], groups: Sequence[Sequence[Op]]) -> dict[Any, Any]:
    """By the first node of each group of refused nodes, the refused node that it follows from."""
    if len(groups) < 2:
        return {}
    refused = {op.node: None for group in groups for op in group}
    by_call: dict[object, list[Op]] = {}
    for node in filter(refused.__contains__, ops):
        by_call.setdefault(_call_of(graph, node) or node, []).append(ops[node])

    def root_of(op: Op) -> Any:
        if _follows(op) and (source := _source(op.node, ops, refused)):
            return source
        # What a call prepares comes first, and the operator that does its work comes last.
        same_call = by_call.get(_call_of(graph, op.node), [op])[::-1]
        return min(same_call, key=lambda each: (_follows(each), has_a_converter(each))).node

    def has_a_converter(op: Op) -> bool:
        return getattr(graph.verdicts.get(op.node), "reason", "") != "no_converter"

    found = {}
    for first, *others in groups:
        root = root_of(first)
        agreeing = (ops[root_of(op)].target is ops[root].target for op in others[:_MOST_ASKED])
        if ops[root].target is not first.target and all(agreeing):
            found[first.node] = root
    return found


def _call_of(graph: GraphFacts, node: Any) -> object:
    return graph.origins.get(node) or node.meta.get("torch_fn")


def _source(node: Any, ops: dict[Any, Op], refused: Collection[Any]) -> Any:
    """The refused node that made the complex numbers, or else the one that they are made for."""
    waiting = list(ops[node].inputs)
    for earlier in waiting:
        if earlier not in ops or len(waiting) > _FURTHEST:
            continue
        op = ops[earlier]
        if earlier in refused and not _follows(op):
            if _is_complex(earlier):
                return earlier
        elif _follows(op) or _name(op) in _COPIES or getattr(op.target, "is_view", False):
            waiting += [each for each in op.inputs if each not in waiting]
    users = (each for each in refused if node in ops[each].inputs and not _follows(ops[each]))
    return next(users, None) if _is_complex(node) else None


def _follows(op: Op) -> bool:
    name = _name(op)
    return name in _COMPLEX_PARTS or (_reads_complex(op) and not name.startswith("fft"))


def _reads_complex(op: Op) -> bool:
    return any(map(_is_complex, op.inputs))


def _is_complex(node: Any) -> bool:
    dtypes = (getattr(value, "dtype", None) for value in values_of(node))
    return any(getattr(dtype, "is_complex", False) for dtype in dtypes)


def _name(op: Op) -> str:
    return base_name(op.operator)
