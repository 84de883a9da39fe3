"""Turns the place where each node ended up into fallbacks, engines and sections."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from trt_otel.analysis import cost, roots, source
from trt_otel.analysis.compiler_settings import computed_dtypes, in_half_precision
from trt_otel.analysis.explanations import advise
from trt_otel.analysis.flops import FlopCounter, uncounted
from trt_otel.analysis.graph import (
    Block,
    GraphFacts,
    Layout,
    Op,
    Refusal,
    dtypes_of,
    op_of,
    qualified_name,
    shapes_of,
)
from trt_otel.records import Engine, Fallback, Section, reasons
from trt_otel.records.fallbacks import block_size_remedy

_CPU_ONLY_OPERATOR = "torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default"
_CPU_ARTIFACT_REMEDY = (
    "The program was decomposed on the CPU, which chose this operator. A GPU would choose another, "
    "which may fall back too: check the program as it is before `run_decompositions`."
)
_MOST_OPERATORS = 16


def lay_out(graph: GraphFacts, blocks: Sequence[Block], too_small: str) -> Layout:
    """`blocks` is in running order. `too_small` is the reason for a supported node left out."""
    ops = {op.node: op for op in graph.ops or ()}
    position = {node: index for index, node in enumerate(ops)}
    for block in blocks:
        block.nodes = sorted(position.keys() & block.nodes, key=position.__getitem__)
    placed = [node for block in blocks for node in block.nodes]
    if not len(placed) == len(set(placed)) == len(ops):  # Rather unknown than wrong.
        raise LookupError(f"{len(placed)} places were seen for {len(ops)} nodes")
    stretches = _stretches(blocks)
    refusals = _refusals(graph, ops, blocks, too_small)
    keys = {node: (refusal.reason, ops[node].operator) for node, refusal in refusals.items()}
    collateral = {node for node, refusal in refusals.items() if _is_collateral(refusal.reason)}
    causes = cost.find_causes(ops, stretches, collateral)
    if len(ops) < graph.min_block_size:  # Too small, refusals or not.
        causes |= {node: node for node in collateral if keys[node][0] == "graph_too_small"}
    costs = cost.estimate(ops, stretches, keys, causes, graph.optimum) if keys else cost.Costs()
    groups: defaultdict[cost.Key, list[Op]] = defaultdict(list)
    for node, op in ops.items():
        if node in keys:
            groups[keys[node]].append(op)
    fallbacks = [
        _fallback(graph, group, refusals, [keys[causes[op.node]] for op in group], costs)
        for group in groups.values()
    ]
    own_right = [group for (reason, _), group in groups.items() if not _is_collateral(reason)]
    root_nodes = roots.find(graph, ops, own_right)
    fallbacks = [
        replace(fallback, root=".".join(keys[root_nodes[group[0].node]]))
        if group[0].node in root_nodes
        else fallback
        for fallback, group in zip(fallbacks, groups.values(), strict=True)
    ]
    return Layout(
        node_count=len(ops),
        fallbacks=tuple(sorted(fallbacks, key=lambda fallback: fallback.rank)),
        engines={block.name: _engine(graph, block, ops) for block in blocks if block.name},
        sections=tuple(_section(block, keys, causes) for block in stretches),
        uncounted_operators=uncounted(group[0] for group in groups.values()),
        **_work(graph, ops, keys),
    )


def refusals_only(graph: GraphFacts) -> Layout:
    """What is known of a graph whose compile failed before its nodes had a place."""
    nodes = [op.node for op in graph.ops or ()]
    refused = [node for node in nodes if graph.verdicts.get(node)]
    others = [node for node in nodes if not graph.verdicts.get(node)]
    fallbacks = lay_out(graph, [Block(refused), Block(others, "unplaced")], "").fallbacks
    uncosted = [
        replace(f, boundaries=0, shared_boundaries=0, boundary_bytes=0, stranded_nodes=0)
        for f in fallbacks
    ]
    return Layout(len(nodes), tuple(sorted(uncosted, key=lambda fallback: fallback.rank)), {})


def _stretches(blocks: Sequence[Block]) -> list[Block]:
    """The same order, with neighbouring PyTorch blocks joined."""
    stretches: list[Block] = []
    for block in blocks:
        if block.is_engine:
            stretches.append(block)
        elif stretches and not stretches[-1].is_engine:
            stretches[-1].nodes += block.nodes
        elif block.nodes:
            stretches.append(Block(list(block.nodes)))
    return stretches


def _is_collateral(reason: str) -> bool:
    return reasons.kind_of(reason) == reasons.COLLATERAL


def _refusals(
    graph: GraphFacts, ops: dict[Any, Op], blocks: Sequence[Block], too_small: str
) -> dict[Any, Refusal]:
    """Why each node outside the engines is there."""
    verdicts = graph.verdicts
    refusals: dict[Any, Refusal] = {}
    for block in blocks:
        for node in () if block.is_engine else block.nodes:
            op = ops[node]
            refusal = verdicts.get(node, None if op.is_getitem else Refusal("unknown"))
            parent = op.args[0] if op.is_getitem and op.inputs else None
            if block.forced:
                refusal = Refusal("forced", f"engine {block.id}")
            elif parent in ops and (
                refusal.reason == "parent_fallback" if refusal else verdicts.get(parent)
            ):
                refusal = Refusal("parent_fallback", ops[parent].operator)
            refusals[node] = refusal or Refusal(too_small)
    return refusals


def _fallback(
    graph: GraphFacts,
    group: list[Op],
    refusals: dict[Any, Refusal],
    causes: list[cost.Key],
    costs: cost.Costs,
) -> Fallback:
    first = group[0]
    reason = refusals[first.node].reason
    key = (reason, first.operator)
    details = dict.fromkeys(filter(None, (refusals[op.node].detail for op in group)))
    nodes = [op.node for op in group]
    places = (source.place_of(graph, node) for node in nodes[: source.MOST_LOCATIONS])
    place = next((each for each in places if not each.approximate), None)
    place = place or source.place_of(graph, first.node)
    locations = source.locations_of(graph, nodes) or [(place.file, place.line)]
    artifact = graph.no_gpu and all(operator == _CPU_ONLY_OPERATOR for _, operator in causes)
    origin = graph.origins.get(first.node) if graph.traced_ops else None
    written = op_of(origin) if origin else first
    advice = advise(first, refusals[first.node], place.file, written)
    remedy = advice.remedy or _size_remedy(graph, reason, group)
    return Fallback(
        operator=first.operator,
        reason=reason,
        count=len(group),
        detail=", ".join(islice(details, 8)),
        call=advice.call,
        explanation=advice.explanation,
        condition=refusals[first.node].condition,
        input_dtypes=dtypes_of(first.inputs),
        input_shapes=shapes_of(first.inputs),
        module_path=place.module_path,
        file=place.file,
        line=place.line,
        approximate=place.approximate,
        locations=source.as_text(locations),
        boundaries=costs.boundaries[key],
        shared_boundaries=costs.shared_boundaries[key],
        boundary_bytes=costs.boundary_bytes[key],
        stranded_nodes=costs.stranded_nodes[key],
        caused_by=() if set(causes) == {key} else tuple(map(".".join, dict.fromkeys(causes))),
        remedy=_CPU_ARTIFACT_REMEDY if artifact else remedy,
        cpu_artifact=artifact,
    )


def _size_remedy(graph: GraphFacts, reason: str, group: list[Op]) -> str:
    if reason == "block_too_small" and all(op.node in graph.block_sizes for op in group):
        size = min(graph.block_sizes[op.node] for op in group)
    elif reason == "graph_too_small":
        # No partitioner ran, so the blocks are known only if there is just one.
        size = sum(not op.is_getitem for op in graph.ops or ()) if graph.all_accepted else 1
    else:
        return ""
    return block_size_remedy(size)


def _engine(graph: GraphFacts, block: Block, ops: dict[Any, Op]) -> Engine:
    inside = set(block.nodes)
    members = [ops[node] for node in block.nodes]
    inputs = {
        node: None
        for op in members
        for node in op.inputs
        if node not in inside and node.op != "get_attr"
    }
    targets = dict.fromkeys([op.name or op.target for op in members])
    return Engine(
        id=block.id,
        name=block.name,
        node_count=len(members),
        input_shapes=shapes_of(list(inputs)),
        dtypes=computed_dtypes(members, graph.settings),
        forced=block.forced,
        operators=tuple(map(qualified_name, islice(targets, _MOST_OPERATORS))),
        locations=source.as_text(source.locations_of(graph, block.nodes) or [graph.location]),
    )


def _section(block: Block, keys: dict[Any, cost.Key], causes: dict[Any, Any]) -> Section:
    if block.is_engine:
        return Section(placement="tensorrt", node_count=len(block.nodes), engine_id=block.id)
    _, operator = keys[causes[block.nodes[0]]]
    return Section(placement="pytorch", node_count=len(block.nodes), operator=operator)


def _work(graph: GraphFacts, ops: dict[Any, Op], in_pytorch: Collection[Any]) -> dict[str, Any]:
    """The fields of a layout that come from each node's FLOPs."""
    if not ops:
        return {"engine_flops": 0, "half_precision_flops": 0}
    counter = FlopCounter(graph.optimum)
    flops = {node: counter.count(op) for node, op in ops.items()}
    in_engines = [node for node in ops if node not in in_pytorch]
    total, engine_flops = sum(flops.values()), sum([flops[node] for node in in_engines])
    share = engine_flops / total if total else None
    half = in_half_precision(in_engines, graph.settings)
    return {
        "flops_coverage": share if in_pytorch and in_engines else float(not in_pytorch),
        "engine_flops": engine_flops,
        "half_precision_flops": sum([flops[node] for node in half]),
    }
