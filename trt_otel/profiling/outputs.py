"""Compares what the compiled model returned with what the eager one did.

Notes are sent as telemetry, so they give an output's place and type, and never a key or a value.
"""

import dataclasses
import enum
import types
from collections import deque
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import torch

# The keys, attribute names and positions that lead to each tensor or plain value, in order.
Snapshot = dict[tuple[object, ...], Any]

_IN_PART = "The outputs were not compared in full: they hold "
_DEEPEST = 32
_MOST_PARTS = 1_000_000
_NUMBERS = (int, float, complex)
_PLAIN = (*_NUMBERS, str, bytes, types.NoneType, enum.Enum, type, torch.dtype, torch.device)


@dataclasses.dataclass(frozen=True)
class _Position:
    index: int


@dataclasses.dataclass(frozen=True)
class _Unreadable:
    what: str


class _NoFigureError(Exception):
    """No number can stand for the difference. The message says why."""


def snapshot(output: object) -> Snapshot:
    """Copies of all that is in an output, on the CPU."""
    parts = list(islice(_walk(output, (), ()), _MOST_PARTS + 1))
    if len(parts) > _MOST_PARTS:
        return {(): _Unreadable(f"an object of more than {_MOST_PARTS:,} parts")}
    return dict(parts)


def compare(compiled: Snapshot, eager: Snapshot) -> tuple[float | None, list[str]]:
    """The largest absolute difference if all was compared, and notes of what was not."""
    unreadable = [each for each in (*compiled.values(), *eager.values()) if _is_unreadable(each)]
    unseen = f"{_IN_PART}{unreadable[0].what}." if unreadable else ""
    try:
        pairs, notes = _paired(compiled, eager)
        gaps = [
            _gap(index, *pair)
            for index, pair in enumerate(pairs)
            if not any(map(_is_unreadable, pair)) and any(each is not None for each in pair)
        ]
    except _NoFigureError as error:
        return None, [unseen or str(error)]
    if unseen:
        rest = f" The largest difference in the rest is {max(gaps):.3g}." if gaps else ""
        return None, [f"{unseen}{rest} Have both calls return the tensors themselves.", *notes]
    if not gaps:
        return None, ["The outputs were not compared: neither call returns anything."]
    return max(gaps), notes


def _is_unreadable(part: object) -> bool:
    return isinstance(part, _Unreadable)


def _paired(compiled: Snapshot, eager: Snapshot) -> tuple[list[tuple[Any, Any]], list[str]]:
    if compiled.keys() == eager.keys():
        return [(compiled[path], eager[path]) for path in compiled], []
    ours, theirs = ([v for v in side.values() if v is not None] for side in (compiled, eager))
    if len(ours) != len(theirs):
        raise _NoFigureError(
            "The outputs differ in the number of tensors and values: the compiled call returns "
            f"{len(ours)} and the eager one {len(theirs)}."
        )
    if _has_names(compiled) and _has_names(eager):
        raise _NoFigureError("The outputs differ in their keys or attributes.")
    # Some compiled modules return a flat list, whatever the model returned.
    guess = "The outputs are laid out differently, so their parts were paired in order."
    return list(zip(ours, theirs, strict=True)), [guess] if len(ours) > 1 else []


def _has_names(parts: Snapshot) -> bool:
    return any(not isinstance(step, _Position) for path in parts for step in path)


def _gap(index: int, ours: Any, theirs: Any) -> float:
    if not all(isinstance(each, (torch.Tensor, *_NUMBERS)) for each in (ours, theirs)):
        if type(ours) is type(theirs) and ours == theirs:
            return 0.0
        kinds = " and ".join(dict.fromkeys(f"`{type(each).__name__}`" for each in (ours, theirs)))
        raise _NoFigureError(f"The outputs differ: output {index} ({kinds}) is not the same.")
    if isinstance(ours, int) and isinstance(theirs, int):
        return float(abs(ours - theirs))
    first, second = _widened(ours), _widened(theirs)
    if first.shape != second.shape:
        shapes = f"{list(first.shape)} compiled and {list(second.shape)} eager."
        raise _NoFigureError(f"The outputs differ in shape: output {index} is {shapes}")
    differing = (first != second) & ~(first.isnan() & second.isnan())
    gaps = (first[differing] - second[differing]).abs()
    if not gaps.isfinite().all():
        raise _NoFigureError(f"The outputs differ: output {index} is NaN or infinite in only one.")
    if gaps.numel():
        return float(gaps.max())
    # A float64 cannot tell two large integers apart.
    are_long = all(getattr(each, "dtype", None) == torch.int64 for each in (ours, theirs))
    return float((ours - theirs).abs().max()) if are_long and first.numel() else 0.0


def _widened(value: Any) -> Any:
    is_complex = value.is_complex() if torch.is_tensor(value) else isinstance(value, complex)
    wide = torch.complex128 if is_complex else torch.float64
    return torch.as_tensor(value, dtype=wide, device="cpu")


def _walk(
    value: Any, path: tuple[object, ...], parents: tuple[int, ...]
) -> Iterator[tuple[tuple[object, ...], Any]]:
    if id(value) in parents:
        yield path, f"a reference to level {parents.index(id(value))}"
    elif len(path) > _DEEPEST:
        yield path, _Unreadable(f"more than {_DEEPEST} levels")
    elif not isinstance(parts := _opened(value), dict):
        yield path, parts
    else:
        for step, part in parts.items():
            # A model-output class has a field of None where a dict has no key.
            if part is not None or isinstance(step, _Position):
                yield from _walk(part, (*path, step), (*parents, id(value)))


def _opened(value: Any) -> Any:
    """A dict of what a container holds, or a copy of anything else."""
    try:
        if isinstance(value, _PLAIN):
            return value
        if isinstance(value, torch.Tensor):
            return _listed(value.unbind()) if value.is_nested else _copy(value)
        if hasattr(value, "__array_interface__"):
            return torch.tensor(value.copy(), device="cpu")  # torch refuses a reversed view.
        if isinstance(value, Mapping):
            items = dict(value)  # A model-output class has each item as an attribute too.
            return items | {(k,): v for k, v in _attributes(value).items() if items.get(k) is not v}
        if isinstance(value, list | tuple | deque):
            names = getattr(value, "_fields", None)
            items = dict(zip(names, value, strict=True)) if names else _listed(value)
            return items | _attributes(value)
        if _is_only_attributes(value) and (attributes := _attributes(value)):
            return attributes
    except Exception:  # The object is the user's, and may refuse in any way.
        pass
    return _Unreadable(f"a `{type(value).__name__}`, which cannot be read")


def _copy(tensor: Any) -> Any:
    copy = tensor.detach().to("cpu", copy=True)
    return copy.dequantize() if copy.is_quantized else copy.to_dense()


def _listed(items: Any) -> dict[object, Any]:
    return {_Position(index): item for index, item in enumerate(items)}


def _attributes(value: object) -> dict[object, Any]:
    slotted = (vars(kind) for kind in reversed(type(value).__mro__) if "__slots__" in vars(kind))
    slots = (k for c in slotted for k, v in c.items() if isinstance(v, types.MemberDescriptorType))
    filled = {name: getattr(value, name, None) for name in slots}
    return {**filled, **getattr(value, "__dict__", {})}


def _is_only_attributes(value: object) -> bool:
    """A class written in C can hold more than its attributes show. A module holds a whole model."""
    kinds = set(type(value).__mro__) - {object, types.SimpleNamespace}
    in_c = any(isinstance(vars(kind).get("__new__"), types.BuiltinFunctionType) for kind in kinds)
    return not in_c and not isinstance(value, torch.nn.Module)
