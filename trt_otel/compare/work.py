"""How much work a model's engines do, and whether that has fallen.

Work can leave TensorRT with no new finding: behind a known graph break, or to another backend.
"""

import math
from collections.abc import Iterator

from trt_otel.records import Compilation
from trt_otel.records.model import ModelRun
from trt_otel.storage.baseline import Work

_MATERIAL = 0.1  # Of the work before.
_ONE_OPERATOR = 3  # The nodes that a line such as a linear layer is lowered to.
_HALF_PRECISION_POINTS = 10
_ROUGH_HALF_PRECISION_POINTS = 50  # Where a side has only each engine's commonest dtype.
_HALF = ("float16", "bfloat16")


def of(run: ModelRun) -> Work:
    """The recordings of older releases have no FLOPs."""
    graphs = [graph for graph in run.runnable if graph.engines]
    nodes = run.node_count - run.fallback_count
    if any(graph.engine_flops is None for graph in graphs):
        engines = [engine for graph in graphs for engine in graph.engines]
        half = sum(e.node_count for e in engines if e.dtypes and e.dtypes[0] in _HALF)
        return Work(nodes, None, _percent(half, sum(engine.node_count for engine in engines)))
    flops = sum(graph.engine_flops or 0 for graph in graphs)
    half = sum(graph.half_precision_flops or 0 for graph in graphs)
    return Work(nodes, flops, _percent(half, flops))


def loss(before: Work, now: Work, run: ModelRun) -> str | None:
    """Says what was lost, unless it is little, or the model only has smaller inputs."""
    fewer_nodes = before.nodes - now.nodes > _ONE_OPERATOR
    is_lost = fewer_nodes and _fell(before.nodes, now.nodes)
    if before.flops is not None and now.flops is not None:
        fewer_flops = _fell(before.flops, now.flops)
        if run.is_all_traced:  # Fewer nodes for the same FLOPs are then only a tidier graph.
            in_pytorch = sum(map(_flops_in_pytorch, run.runnable))
            is_lost = fewer_flops and (
                fewer_nodes or not _fell(before.flops, now.flops + in_pytorch)
            )
        else:
            is_lost = is_lost or fewer_flops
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


def _fell(before: float, now: float) -> bool:
    return now < before * (1 - _MATERIAL)


def _flops_in_pytorch(graph: Compilation) -> float:
    if not graph.fallback_count:
        return 0
    if not graph.flops_coverage or not graph.engine_flops:
        return math.inf  # They are not known, so all that was lost may be there.
    return graph.engine_flops * (1 / graph.flops_coverage - 1)


def _change(before: Work, now: Work) -> str:
    flops = ""
    if before.flops is not None and now.flops is not None:
        flops = f"an estimated {before.flops:,} to {now.flops:,} FLOPs"
    if before.nodes == now.nodes:
        return f"from {flops}"
    return f"from {before.nodes:,} to {now.nodes:,} nodes" + (flops and f", and from {flops}")


def _percent(part: int, whole: int) -> int:
    return round(100 * part / whole) if whole else 0
