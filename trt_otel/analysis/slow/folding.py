"""Finds the constants that folding has made far larger than what they were made from."""

import os
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

from trt_otel.advice import lookup
from trt_otel.analysis import source
from trt_otel.analysis.graph import GraphFacts, bytes_of, qualified_name
from trt_otel.records import SlowCause, slow

LEAST_BYTES = 16_000_000
_LEAST_GROWTH = 4
# A line's constants matter if they are this share of the model's weights, or this large.
_LEAST_SHARE, _ALWAYS_BYTES = 0.25, 250_000_000


class Constant(NamedTuple):
    size_bytes: int
    source_bytes: int
    operator: str  # The first that made it large.
    shape: list[int]
    place: source.Place
    library_line: str  # Where it was made, if that is in a package that the user's line calls.
    model_bytes: int


def large_constant(module: Any, node: Any, value: Any, graph: GraphFacts) -> Constant | None:
    """`node` is about to be replaced by `value`, which has `LEAST_BYTES` or more."""
    ancestors, pending = {node: None}, [node]
    while pending:
        new = [each for each in pending.pop().all_input_nodes if each not in ancestors]
        ancestors |= dict.fromkeys(new)
        pending += new
    stored = (attrgetter(each.target)(module) for each in ancestors if each.op == "get_attr")
    source_bytes = sum(getattr(each, "nbytes", 0) for each in stored)
    # Dequantizing a weight makes it larger too, but gives it no more elements than it holds.
    if value.nbytes <= _LEAST_GROWTH * source_bytes or _has_as_many(ancestors, value.numel() // 2):
        return None
    large = (each for each in ancestors if _elements(each) >= value.numel())
    culprit = min((each for each in large if each.op != "get_attr"), default=node)
    name = qualified_name(culprit.target).removeprefix("torch.ops.").removesuffix(".default")
    place = source.place_of(graph, culprit)
    inner = source.place_of(graph, culprit, innermost=True)
    library_line = f"{os.path.basename(inner.file)}:{inner.line}" * (inner.file != place.file)
    shape, model_bytes = list(value.shape), _weight_bytes(module, graph)
    return Constant(value.nbytes, source_bytes, name, shape, place, library_line, model_bytes)


def as_causes(constants: list[Constant], pass_seconds: float) -> list[SlowCause]:
    """One for each line. They share the time of the pass by their sizes."""
    by_line: dict[tuple[str, int, str], list[Constant]] = {}
    for each in constants:
        by_line.setdefault((*each.place[:2], each.library_line), []).append(each)
    total = sum(each.size_bytes for each in constants)
    least = min(_LEAST_SHARE * constants[0].model_bytes, _ALWAYS_BYTES)
    causes = (_cause(group, pass_seconds / total) for group in by_line.values())
    return [cause for cause in causes if (cause.size_bytes or 0) >= least]


def _cause(group: list[Constant], seconds_a_byte: float) -> SlowCause:
    first, size = group[0], sum(each.size_bytes for each in group)
    made = f"a constant of {size / 1e6:,.1f} MB and the shape {first.shape}"
    if len(group) > 1:
        made = f"{len(group):,} constants of {size / 1e6:,.1f} MB in all"
    weights = sum(each.source_bytes for each in group)
    origin = f"{weights / 1e6:,.1f} MB of weights" if weights >= 50_000 else "almost nothing"
    remedy = "folded_broadcast" if weights >= 50_000 else "folded_mask"
    what = f"`{first.operator}`"
    if first.library_line:
        remedy, what = "folded_in_a_library", f"{what} at {first.library_line}"
    return SlowCause(
        cause=slow.LARGE_CONSTANT,
        detail=f"Constant folding turned {what} into {made}, from {origin}.",
        seconds=size * seconds_a_byte,
        size_bytes=size,
        remedy=lookup.for_slow_cause(remedy),
        file=first.place.file,
        line=first.place.line,
        approximate=first.place.approximate,
    )


def _weight_bytes(module: Any, graph: GraphFacts) -> int:
    """Under `torch.compile` the weights are among the inputs."""
    own = chain(module.named_parameters(), module.named_buffers())
    inputs = module.graph.find_nodes(op="placeholder") if graph.traced_ops else ()
    stored = sum(each.nbytes for name, each in own if not name.startswith("_frozen_param"))
    return int(stored + sum(bytes_of(node, graph.optimum) for node in inputs))


def _elements(node: Any) -> int:
    count = getattr(node.meta.get("val"), "numel", int)()
    return count if type(count) is int else 0


def _has_as_many(nodes: dict[Any, None], elements: int) -> bool:
    return any(node.op == "get_attr" and _elements(node) >= elements for node in nodes)
