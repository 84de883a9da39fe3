"""Finds the entries of `torch_executed_ops` that match nothing, which upstream does not mention."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch

from trt_otel.analysis.graph import Op, qualified_name
from trt_otel.analysis.source import base_name
from trt_otel.records import UnmatchedExclusion


def unmatched(
    entries: Iterable[Any], ops: Sequence[Op], matched_earlier: set[str]
) -> tuple[tuple[UnmatchedExclusion, ...], set[str]]:
    """The entries that have matched nothing so far, and those that match in this graph."""
    if not entries or not ops:
        return (), set()
    names = {target: qualified_name(target) for target in {op.target for op in ops}}
    present = {*names, *names.values(), *(op.operator for op in ops if op.args)}
    entries = [entries] if isinstance(entries, str) else list(entries)
    missing = {_spelling(entry) for entry in entries if entry not in present}
    matched = set(map(_spelling, entries)) - missing
    missing -= matched_earlier
    if not missing:
        return (), matched
    spelled: defaultdict[str, set[str]] = defaultdict(set)
    decomposed: defaultdict[str, set[str]] = defaultdict(set)
    for op in ops:
        spelled[base_name(names[op.target])].add(names[op.target])
        for origin in _origins(op):
            decomposed[origin].add(names[op.target])
    return tuple(
        UnmatchedExclusion(
            entry=text,
            suggestions=tuple(sorted(spelled[base_name(text)] or decomposed[base_name(text)])),
        )
        for text in sorted(missing)
    ), matched


def _spelling(entry: Any) -> str:
    if isinstance(entry, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        return f"torch.ops.{entry}"
    return entry if isinstance(entry, str) else str(getattr(entry, "__name__", entry))


def _origins(op: Op) -> Iterator[str]:
    """The operators that this node was decomposed from."""
    if original := op.node.meta.get("original_aten"):
        yield base_name(str(original))
    if function := op.node.meta.get("torch_fn"):  # ("softmax_1", "method_descriptor.softmax")
        yield base_name(function[1].split(".")[1] if "." in function[1] else function[1])
