"""Finds the attention masks that a pass has replaced or cast."""

from collections.abc import Iterator
from operator import attrgetter
from typing import Any, NamedTuple

import torch
from torch.fx import GraphModule, Node
from torch.utils._python_dispatch import _disable_current_modes

from trt_otel.analysis.hazards.writes import example_of

REPLACED, CAST = "replaced", "cast"

_aten = torch.ops.aten
# Each takes its mask fourth.
_ATTENTION = (
    torch.nn.functional.scaled_dot_product_attention,
    _aten.scaled_dot_product_attention.default,
    _aten._scaled_dot_product_efficient_attention.default,
    _aten._scaled_dot_product_cudnn_attention.default,
)
_HIDDEN = -9000  # Softmax gives such a score no weight. It is -1e4, with room for rounding.
_LONGEST_CHECKED = 4096


class Mask(NamedTuple):
    node: Node | None
    is_boolean: bool = False


def of(module: GraphModule) -> dict[Node, Mask]:
    """By the node of each attention, with or without one."""
    find = module.graph.find_nodes
    return {
        node: _mask(node)
        for target in _ATTENTION
        for node in find(op="call_function", target=target)
    }


def changes(
    before: dict[Node, Mask], after: dict[Node, Mask], module: GraphModule
) -> Iterator[tuple[Node, str]]:
    """Each attention and what became of its mask. `module` is the one that the pass was given."""
    gone, made = ([n for n in a if n not in b] for a, b in ((before, after), (after, before)))
    successors = dict(zip(gone, made, strict=True)) if len(gone) == len(made) else {}
    causal: dict[Node, bool] = {}
    for node, old in before.items():
        attention = successors.get(node, node)
        if old.node is None or (new := after.get(attention)) is None:
            continue
        if new.node is None:
            if old.node not in causal:
                causal[old.node] = _is_always_causal(old.node, module)
            if not (causal[old.node] and _asks_for_causal(attention)):
                yield node, REPLACED
        elif new.is_boolean and not old.is_boolean:
            yield node, CAST


def _mask(attention: Node) -> Mask:
    named = attention.kwargs.get("attn_mask", attention.kwargs.get("attn_bias"))
    node = attention.args[3] if len(attention.args) > 3 else named
    if not isinstance(node, Node):
        return Mask(None)
    if (example := example_of(node)) is not None:
        return Mask(node, example.dtype == torch.bool)
    # A pass has made it, and has not worked out its value.
    is_cast = torch.bool in (*node.args, *node.kwargs.values()) or node.target == "bool"
    sources = (example_of(each) for each in node.all_input_nodes[:1])
    return Mask(node, is_cast or any(getattr(s, "dtype", None) == torch.bool for s in sources))


def _asks_for_causal(attention: Node) -> bool:
    schema = getattr(attention.target, "_schema", _ATTENTION[1]._schema)
    given = dict(zip((each.name for each in schema.arguments), attention.args, strict=False))
    return bool((given | attention.kwargs).get("is_causal"))


def _is_always_causal(mask: Node, module: GraphModule) -> bool:
    """Only a constant can be. Whatever depends on an input may differ in the next call."""
    length = getattr(example_of(mask), "shape", [None])[-1]
    makers = _makers(mask) if type(length) is int and length <= _LONGEST_CHECKED else []
    if not makers:
        return False
    values: dict[Node, Any] = {}
    with _disable_current_modes():  # Under `torch.compile`, new tensors would be fake.
        for node in makers:
            if node.op == "get_attr":
                values[node] = attrgetter(node.target)(module)
            else:
                args, kwargs = torch.fx.node.map_arg((node.args, node.kwargs), values.get)
                values[node] = node.target(*args, **kwargs)
        value = values[mask]
        if value.is_meta or isinstance(value, torch._subclasses.FakeTensor):
            return False
        seen = torch.ones(length, length, dtype=torch.bool, device=value.device).tril()
        if value.dtype == torch.bool:
            return bool((value == seen).all())
        return bool(torch.where(seen, value == 0, value <= _HIDDEN).all())


def _makers(mask: Node) -> list[Node]:
    """The nodes that compute it, in order, or none unless all are constants or pure operators."""
    found, pending = {mask}, [mask]
    for node in pending:
        is_pure = getattr(node.target, "namespace", "") == "aten" and not node.is_impure()
        if node.op != "get_attr" and (node._erased or not is_pure):
            return []
        pending += (new := [each for each in node.all_input_nodes if each not in found])
        found.update(new)
    return sorted(found)
