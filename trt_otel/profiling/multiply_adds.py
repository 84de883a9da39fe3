"""Counts the multiply-adds of matrix products, convolutions, attention and recurrent layers."""

import json
import math
import re
from collections.abc import Callable
from typing import Any

from trt_otel.profiling.trace import HostEvent, Inputs

# Those that do heavy arithmetic. Any operator outside `aten` may.
_HEAVY = re.compile(
    r"(?!(aten|prims?|profiler|tensorrt)::)\w+::\w+"
    r"|aten::.*(conv(olution|\dd|_)|linear$|matmul|_mm|attention|rnn|lstm|gru"
    r"|fft_|linalg_(?!.*norm)|[cp]dist).*"
)


def _product(left: int) -> Callable[[Inputs], int]:
    """`left` is the place of the first factor among the arguments."""

    def formula(inputs: Inputs) -> int:
        first, second = inputs.shapes[left : left + 2]
        return int(math.prod(first) * (second[-1] if len(second) > 1 else 1))

    return formula


def _convolution(inputs: Inputs) -> int:
    data, weight = inputs.shapes[:2]
    sizes = data[2:]
    if inputs.values[6] != "True":  # A transposed one applies its weights once for each input.
        stride, padding, dilation = (_each_axis(v, len(sizes)) for v in inputs.values[3:6])
        axes = zip(sizes, weight[2:], stride, padding, dilation, strict=True)
        sizes = [(size + 2 * p - d * (k - 1) - 1) // s + 1 for size, k, s, p, d in axes]
    return int(data[0] * math.prod(sizes) * math.prod(weight))


def _each_axis(value: str, axes: int) -> Any:
    numbers = json.loads(value)
    return numbers * axes if len(numbers) == 1 else numbers


def _attention(inputs: Inputs) -> int:
    query, key, value = inputs.shapes[:3]
    return int(math.prod(query[:-1]) * key[-2] * (query[-1] + value[-1]))


def _recurrent(data: list[int], weights: list[list[int]]) -> int:
    matrices = [math.prod(shape) for shape in weights if len(shape) == 2]
    if not matrices:
        raise ValueError("the profiler leaves out the shapes of a long list")
    return math.prod(data[:-1]) * sum(matrices)


def _deformable(inputs: Inputs) -> int:
    _, weight, offsets = inputs.shapes[:3]
    return int(offsets[0] * math.prod(offsets[2:]) * math.prod(weight))


def _aten(names: str, formula: Callable[[Inputs], int]) -> dict[str, Callable[[Inputs], int]]:
    return {f"aten::{name}": formula for name in names.split()}


# `linear`, `matmul`, `einsum`, `conv3d` and the like call these.
_FORMULAS = {
    **_aten("mm bmm mv dot vdot _int_mm _scaled_mm", _product(0)),
    **_aten("addmm addmm_ _addmm_activation baddbmm baddbmm_ addbmm addmv addmv_", _product(1)),
    **_aten("convolution _convolution", _convolution),
    **_aten(
        "scaled_dot_product_attention _scaled_dot_product_efficient_attention "
        "_scaled_dot_product_flash_attention _scaled_dot_product_flash_attention_for_cpu "
        "_scaled_dot_product_cudnn_attention",
        _attention,
    ),
    "aten::mkldnn_rnn_layer": lambda inputs: _recurrent(inputs.shapes[0], inputs.shapes[1:3]),
    "aten::_cudnn_rnn": lambda inputs: _recurrent(inputs.shapes[0], inputs.shapes[1]),
    "torchvision::deform_conv2d": _deformable,
}


class Counter:
    """Counts one thread's operators as they start. Those inside a counted one add nothing."""

    def __init__(self) -> None:
        self.uncounted: list[HostEvent] = []
        self._counted_until = float("-inf")
        self._suspect: HostEvent | None = None  # Heavy, with nothing counted inside it so far.

    def count(self, event: HostEvent) -> int:
        if event.start < self._counted_until:
            return 0
        if self._suspect and event.start >= self._suspect.end:
            self.finish()
        formula = _FORMULAS.get(event.name)
        if formula is not None:
            try:
                multiply_adds = formula(event.detail)
            except (ArithmeticError, IndexError, TypeError, ValueError):
                pass  # A nested tensor has no shape.
            else:
                self._counted_until, self._suspect = event.end, None
                return multiply_adds
        if self._suspect is None and (formula or _HEAVY.fullmatch(event.name)):
            self._suspect = event
        return 0

    def finish(self) -> None:
        if self._suspect:
            self.uncounted.append(self._suspect)
        self._suspect = None
