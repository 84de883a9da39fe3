"""The inputs to compare on: the user's tensors, or seeded ones where there are only shapes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch_tensorrt
from torch._subclasses import FakeTensor
from torch.export import ExportedProgram
from torch.utils._pytree import tree_leaves

from trt_otel.analysis.graph import concrete_shape
from trt_otel.analysis.hazards import writes


class Shape(NamedTuple):
    """An input that has no values."""

    size: Sequence[int]
    dtype: torch.dtype
    device: torch.device

    def filled(self, generator: torch.Generator, *, cautious: bool) -> Any:
        """`cautious` values suit a logarithm, and a table of one row."""
        made = {"generator": generator, "device": "cpu"}
        if self.dtype.is_floating_point or self.dtype.is_complex:
            wide = torch.complex128 if self.dtype.is_complex else torch.float64
            values = (torch.rand if cautious else torch.randn)(self.size, dtype=wide, **made)
        else:
            # On a GPU, an index that is out of range would end the process's use of it.
            is_risky = self.dtype != torch.bool and (cautious or self.device.type != "cpu")
            values = torch.randint(1 if is_risky else 2, self.size, **made)
        return values.to(self.device, self.dtype)


def of_a_call(inputs: Sequence[Any]) -> list[Any]:
    """A tensor or a shape for each of the tensors that `torch.compile` gave its backend."""
    return [_values_or_shape(each) for each in inputs if torch.is_tensor(each)]


def of_a_program(program: ExportedProgram, args: Any, kwargs: Any, *, is_users: bool) -> list[Any]:
    """`args` and `kwargs` are the compile call's. Only an export of the user's has their data."""
    own_args, own_kwargs = program.example_inputs or ((), {})
    in_order = [(kwargs or {}).get(name, value) for name, value in own_kwargs.items()]
    given, own = _tensors([args, in_order]), _tensors([own_args, own_kwargs] * is_users)
    slots = writes.slots(program).items()
    traced = [writes.example_of(node) for node, slot in slots if isinstance(slot, int)]
    own = own if len(own) == len(traced) else traced
    given = given if len(given) == len(traced) else own
    return list(map(_chosen, given, own, traced))


def _chosen(given: Any, own: Any, traced: Any) -> Any:
    if not isinstance(given, torch_tensorrt.Input):
        chosen = _values_or_shape(given)
        return chosen.to(traced.device) if torch.is_tensor(chosen) else chosen
    size = list(given.shape["opt_shape"] if isinstance(given.shape, dict) else given.shape)
    if concrete_shape(own, {}) == size:
        return _values_or_shape(own)
    return Shape(size, traced.dtype, traced.device)


def _tensors(nested: Any) -> list[Any]:
    return [x for x in tree_leaves(nested) if isinstance(x, torch.Tensor | torch_tensorrt.Input)]


def _values_or_shape(tensor: Any) -> Any:
    if isinstance(tensor, FakeTensor):
        return Shape(concrete_shape(tensor, {}), tensor.dtype, tensor.device)
    return tensor
