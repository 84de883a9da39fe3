"""Estimates a node's floating-point operations, with torch's own formulas where it has them."""

import math
import operator
from collections.abc import Iterable
from typing import Any

import torch
from torch.utils import flop_counter

from trt_otel.analysis.graph import Op, concrete_shape

_aten = torch.ops.aten


def _matmul(left: list[int], *_: object, out_shape: list[int], **__: object) -> int:
    return 2 * math.prod(out_shape) * left[-1]


def _attention(query: list[int], key: list[int], value: list[int], *_: object, **__: object) -> int:
    return 2 * math.prod(query[:-1]) * key[-2] * (query[-1] + value[-1])


def _deformable(_: object, weight: list[int], *__: object, out_shape: list[int]) -> int:
    return 2 * math.prod(out_shape) * math.prod(weight[1:])


# torch's counter sees these only decomposed, and Torch-TensorRT keeps them whole.
_OWN_FORMULAS: dict[str, Any] = {
    "linear": _matmul,
    "matmul": _matmul,
    "scaled_dot_product_attention": _attention,
    "_scaled_dot_product_flash_attention_for_cpu": _attention,
    "deform_conv2d": _deformable,
}


_COPIES = {"_to_copy", "cat", "constant_pad_nd", "copy", "full", "scalar_tensor", "sym_size"}


class FlopCounter:
    def __init__(self, optimum: dict[Any, int]) -> None:
        self._optimum = optimum
        self._formulas: dict[Any, Any] = {}

    def count(self, op: Op) -> int:
        """An operator with no formula counts one for each output element, and a view none."""
        if op.target not in self._formulas:
            self._formulas[op.target] = _formula_for(op.target)
        formula = self._formulas[op.target]
        if formula is False:
            return 0
        shape = self._shape(op.node)
        if formula is not None:
            try:
                arguments = [self._shape(a) if type(a) is torch.fx.Node else a for a in op.args]
                keywords = {name: self._shape(value) for name, value in op.kwargs.items()}
                return int(formula(*arguments, **keywords, out_shape=shape))
            except (AssertionError, IndexError, TypeError, ValueError):
                pass  # The formula does not cover these arguments, or a shape is missing.
        return math.prod(shape or ())

    def _shape(self, argument: Any) -> Any:
        if type(argument) is not torch.fx.Node:
            return argument
        value = argument.meta.get("val")
        if type(value) in (tuple, list) and value:
            value = value[0]
        return concrete_shape(value, self._optimum) if hasattr(value, "shape") else None


def uncounted(ops: Iterable[Op]) -> tuple[str, ...]:
    """The operators for which one operation an output element is no estimate at all."""
    names = (op.operator for op in ops if _formula_for(op.target) is None and not _is_simple(op))
    return tuple(dict.fromkeys(names))


def _is_simple(op: Op) -> bool:
    """Whether it works on each element once, or only copies elements or computes a size."""
    if not hasattr(op.target, "tags"):
        return getattr(op.target, "__module__", "") in ("_operator", "math")
    return torch.Tag.pointwise in op.target.tags or op.target.overloadpacket.__name__ in _COPIES


def _formula_for(target: Any) -> Any:
    """The formula over shapes, None for the default, or False if it does no arithmetic."""
    packet = getattr(target, "overloadpacket", None)
    if packet is None:
        return False if target is operator.getitem else None
    if target.is_view or packet is _aten._reshape_copy:
        return False
    # The registry's wrapper only turns tensors into shapes, slowly, and keeps their symbols.
    from_torch = getattr(flop_counter.flop_registry.get(packet), "__wrapped__", None)
    return _OWN_FORMULAS.get(packet.__name__, from_torch)
