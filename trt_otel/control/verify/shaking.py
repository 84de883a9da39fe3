"""Runs a program with the freedoms that a correct compiler has, to see how far its answer moves."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from trt_otel.analysis.hazards.writes import Slot
from trt_otel.control.verify.program import Step
from trt_otel.control.verify.running import Run, tensors_in

_ROUNDINGS = 2  # The noise of each operator, in units of the last place.
_BREAKS_TIES = re.compile(
    r"(arg|cum)?(max|min)|(arg)?sort|topk|(nan)?median|kthvalue|\w*max_pool\dd(_with_indices)?"
)
_UP_TO_SIGN = re.compile(r"(linalg_)?(eigh?|eigvals|svd|qr)|(svd|pca)_lowrank")
_UNINITIALIZED = re.compile(r"(new_)?empty(_like|_strided|_permuted)?")


class Shaken(Run):
    """It draws the same random numbers as a plain run. `epsilon` is the least rounding."""

    def __init__(self, tensors: Mapping[Slot, Any], epsilon: float, seed: int) -> None:
        super().__init__(tensors)
        self._epsilon = epsilon
        self._generator = torch.Generator().manual_seed(seed)

    def evaluate(self, step: Step, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        value = super().evaluate(step, args, kwargs)
        name = str(getattr(step.target, "__name__", step.target)).partition(".")[0].strip("_")
        given = {tensor.untyped_storage()._cdata for tensor in tensors_in((args, kwargs))}
        fresh = [
            tensor
            for tensor in tensors_in(value)
            if tensor.untyped_storage()._cdata not in given and 0 not in tensor.stride()
        ]
        if _BREAKS_TIES.fullmatch(name) and args and not kwargs.get("stable"):
            other = super().evaluate(step, (self._without_ties(args[0]), *args[1:]), kwargs)
            for ours, theirs in zip(tensors_in(value), tensors_in(other), strict=True):
                if theirs.dtype == torch.int64:
                    ours.copy_(theirs)
        for tensor in fresh:
            if name == "topk" and not _argument(args, kwargs, 4, "sorted", True):
                tensor.copy_(tensor.flip(_argument(args, kwargs, 2, "dim", -1)))
            elif _UNINITIALIZED.fullmatch(name):
                is_whole = not (tensor.is_floating_point() or tensor.is_complex())
                tensor.copy_(
                    (self._noise(tensor) > 0) * 101 if is_whole else torch.tensor(math.nan)
                )
            elif _UP_TO_SIGN.fullmatch(name) and (tensor.dim() == args[0].dim() or "eig" in name):
                is_ordered = tensor.dim() < args[0].dim() and not tensor.is_complex()
                tensor.copy_(tensor if is_ordered else tensor.flip(-1) * self._noise(tensor).sign())
            self._round_differently(tensor)
        return value

    def _round_differently(self, tensor: Any) -> None:
        """A small whole number is taken for exact, or the 1 of a mask would no longer be 1."""
        if tensor.is_complex():
            tensor = torch.view_as_real(tensor)
        if tensor.is_floating_point():
            exact, limits = tensor.double(), torch.finfo(tensor.dtype)
            noise = _ROUNDINGS * max(self._epsilon, limits.eps) * self._noise(tensor)
            is_whole = (exact == exact.round()) & (exact.abs() * limits.eps < 0.1)
            is_kept = is_whole | (exact.abs() > limits.max / 2)  # It must not overflow.
            tensor.copy_(torch.where(is_kept, exact, exact * (1 + noise)))

    def _without_ties(self, tensor: Any) -> Any:
        exact = tensor.double().clamp(-1e300, 1e300)
        return exact + (exact.abs() * 1e-13 + 1e-300) * self._noise(tensor)

    def _noise(self, tensor: Any) -> Any:
        numbers = torch.randn(
            tensor.shape, generator=self._generator, dtype=torch.float64, device="cpu"
        )
        return numbers.to(tensor.device)


def _argument(
    args: Sequence[Any], kwargs: Mapping[str, Any], position: int, name: str, default: Any
) -> Any:
    return args[position] if position < len(args) else kwargs.get(name, default)
