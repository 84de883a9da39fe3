"""Compares what the compiled model returned with what the eager one did."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import torch

_NOT_COMPARED = "The outputs were not compared: "


def snapshot(output: object) -> list[Any]:
    """Copies of the tensors and numbers in an output, in order, on the CPU."""
    return [tensor.detach().to("cpu", copy=True) for tensor in _tensors(output, 0)]


def compare(compiled: list[Any], eager: list[Any]) -> tuple[float | None, list[str]]:
    """The largest absolute difference, or else a note of why there is none."""
    if not compiled and not eager:
        return None, [_NOT_COMPARED + "neither call returns a tensor."]
    if len(compiled) != len(eager):
        counts = f"the compiled call returns {len(compiled)} and the eager one {len(eager)}."
        return None, ["The outputs differ in the number of tensors: " + counts]
    largest = 0.0
    for index, (ours, theirs) in enumerate(zip(compiled, eager, strict=True)):
        if ours.is_nested or theirs.is_nested:
            return None, [_NOT_COMPARED + f"output {index} is a nested tensor."]
        if ours.shape != theirs.shape:
            shapes = f"{list(ours.shape)} compiled and {list(theirs.shape)} eager."
            return None, [f"The outputs differ in shape: output {index} is {shapes}"]
        ours, theirs = _comparable(ours), _comparable(theirs)
        differing = (ours != theirs) & ~(ours.isnan() & theirs.isnan())
        gaps = (ours[differing] - theirs[differing]).abs()
        if not gaps.isfinite().all():
            return None, [f"The outputs differ: output {index} is NaN or infinite in only one."]
        largest = max(largest, gaps.max().item() if gaps.numel() else 0.0)
    return largest, []


def _comparable(tensor: Any) -> Any:
    dense = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    return dense.to(torch.complex128 if dense.is_complex() else torch.float64)


def _tensors(output: object, depth: int) -> Iterator[Any]:
    parts: Any = ()
    if isinstance(output, torch.Tensor):
        yield output
    elif isinstance(output, int | float):
        yield torch.tensor(float(output), dtype=torch.float64, device="cpu")
    elif hasattr(output, "__array_interface__"):
        yield torch.tensor(output, device="cpu")
    elif isinstance(output, Mapping):
        parts = output.values()
    elif isinstance(output, list | tuple):
        parts = output
    elif dataclasses.is_dataclass(output):
        parts = [getattr(output, field.name) for field in dataclasses.fields(output)]
    for part in parts if depth < 32 else ():
        yield from _tensors(part, depth + 1)
