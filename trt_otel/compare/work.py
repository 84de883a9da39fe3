"""How much work a model's engines do, and whether that has fallen.

Work can leave TensorRT with no new finding: behind a known graph break, or to another backend.
"""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence

from trt_otel.compare import commands, measuring
from trt_otel.records import Compilation, Event
from trt_otel.records.model import ModelRun
from trt_otel.storage.baseline import Work

_MATERIAL = 0.1  # Of the work before.
_ONE_OPERATOR = 3  # The nodes that a line such as a linear layer is lowered to.
_MATERIAL_FOR_ONE_OPERATOR = 0.25
_HALF_PRECISION_POINTS = 10
_ROUGH_HALF_PRECISION_POINTS = 50  # Where a side has only each engine's commonest dtype.
_HALF = ("float16", "bfloat16")


def of(run: ModelRun) -> Work:
    """Like blocks that were exported one by one all count, and a frame that was recompiled once."""
    graphs = [
        graph
        for group in _repeats(run.runnable).values()
        for graph in ([max(group, key=_flops)] if group[0].dynamo else group)
        if graph.engines
    ]
    nodes = sum((graph.node_count or 0) - graph.fallback_count for graph in graphs)
    if any(graph.engine_flops is None for graph in graphs):
        engines = [engine for graph in graphs for engine in graph.engines]
        half = sum(e.node_count for e in engines if e.dtypes and e.dtypes[0] in _HALF)
        return Work(nodes, None, _percent(half, sum(engine.node_count for engine in engines)))
    flops = sum(map(_flops, graphs))
    half = sum(graph.half_precision_flops or 0 for graph in graphs)
    return Work(nodes, flops, _percent(half, flops), _inputs(graphs))


def side_by_side(runs: Iterable[ModelRun]) -> list[Event]:
    """The records of several processes, with what each rank compiled for itself taken once."""
    most: dict[Hashable, list[Compilation]] = {}
    sites: list[Event] = []
    for run in runs:
        sites += run.untraced
        for key, group in _repeats(run.compilations).items():
            most[key] = max(most.get(key, []), group, key=lambda g: (len(g), sum(map(_flops, g))))
    return [*sites, *(graph for group in most.values() for graph in group)]


def loss(before: Work, now: Work, *, is_all_traced: bool) -> str | None:
    """Says what was lost, unless it is little, or the model only has smaller inputs."""
    gone = before.nodes - now.nodes
    is_lost = gone > _ONE_OPERATOR and _fell(before.nodes, now.nodes)
    if before.flops is not None and now.flops is not None:
        same_inputs = before.inputs == now.inputs != ""
        if is_all_traced and same_inputs:  # Fewer nodes for the same FLOPs are a tidier graph.
            is_lost = False
        if gone or same_inputs:
            share = _MATERIAL_FOR_ONE_OPERATOR if 0 < gone <= _ONE_OPERATOR else _MATERIAL
            is_lost = is_lost or _fell(before.flops, now.flops, share)
    return f"the work in engines is down {_change(before, now)}" if is_lost else None


def lost_precision(before: Work, now: Work) -> str | None:
    """Says so if work has gone from half precision to a wider type."""
    is_rough = before.flops is None or now.flops is None
    allowed = _ROUGH_HALF_PRECISION_POINTS if is_rough else _HALF_PRECISION_POINTS
    was, left = before.half_precision_percent, now.half_precision_percent
    if now.nodes and was - left > allowed:
        return f"half precision is down from {was}% to {left}% of the work in engines"
    return None


def gains(before: Work, now: Work) -> Iterator[str]:
    """Those that are large enough for the baseline to be worth updating."""
    if now.nodes - before.nodes > _ONE_OPERATOR and _fell(now.nodes, before.nodes):
        yield f"the work in engines is up {_change(before, now)}"
    if lost_precision(now, before):
        was, has = before.half_precision_percent, now.half_precision_percent
        yield f"half precision is up from {was}% to {has}% of the work in engines"


def _repeats(graphs: Iterable[Compilation]) -> dict[Hashable, list[Compilation]]:
    groups: dict[Hashable, list[Compilation]] = {}
    for graph in graphs:
        precision = tuple(engine.dtypes for engine in graph.engines)
        kind = (graph.model_name, graph.frontend, "dryrun" in graph.settings, precision)
        groups.setdefault((kind, measuring.identity_of(graph)), []).append(graph)
    return groups


def _inputs(graphs: Sequence[Compilation]) -> str:
    """Nothing if a size is dynamic, since the example that the FLOPs are for may then differ."""
    shapes = sorted({graph.engines[0].input_shapes for graph in graphs})
    return "" if re.search("[a-z]", str(shapes)) else commands.digest(shapes)


def _flops(graph: Compilation) -> int:
    return graph.engine_flops or 0


def _fell(before: int, now: int, share: float = _MATERIAL) -> bool:
    return now < before * (1 - share)


def _change(before: Work, now: Work) -> str:
    flops = ""
    if before.flops is not None and now.flops not in (None, before.flops):
        flops = f"an estimated {before.flops:,} to {now.flops:,} FLOPs"
    if before.nodes == now.nodes:
        return f"from {flops}"
    return f"from {before.nodes:,} to {now.nodes:,} nodes" + (flops and f", and from {flops}")


def _percent(part: int, whole: int) -> int:
    return round(100 * part / whole) if whole else 0
