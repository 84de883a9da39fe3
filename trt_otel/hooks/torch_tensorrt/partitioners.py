"""Watches the support count and the partitioners, to learn where each node really goes."""

from collections.abc import Callable, Iterable
from operator import getitem
from typing import Any

from trt_otel.analysis import adapters, exclusions, layout
from trt_otel.analysis.graph import Block, Layout, op_of, snapshot
from trt_otel.control import forcing
from trt_otel.hooks import releases
from trt_otel.hooks.draft import Draft, active, current
from trt_otel.hooks.dynamo.memory import memory
from trt_otel.hooks.hook import Call, Hook, Steps
from trt_otel.hooks.lifecycle import joined_or_root, joins_current
from trt_otel.records import Partition

ENGINE_PREFIX = "_run_on_acc_"


def _support_count(call: Call) -> Steps:
    if not joins_current():
        return
    draft = active()
    phase = draft.timeline.open("support")
    graph = draft.graph
    graph.ops = snapshot(call["graph_module"])
    # `torch.compile` makes many graphs of a model, and an entry need match in only one of them.
    matched = memory.matched_exclusions if draft.frontend == "torch_compile" else set()
    graph.unmatched_exclusions, here = exclusions.unmatched(
        call["torch_executed_ops"], graph.ops, matched
    )
    matched |= here
    yield
    draft.close(phase, call.error)
    if call.error is None:
        forcing.make_way(draft.graph)


def partitioning(call: Call, partitioner: str, module: Any, **fields: Any) -> Steps:
    """One partitioner call. The hooks on its insides leave the blocks in the draft."""
    draft = active()
    graph = draft.graph
    phase = draft.timeline.open("partition")
    phase.fields["partition"] = Partition(partitioner=partitioner, **fields)
    graph.partitioned, graph.blocks, graph.layout = True, None, None
    graph.ops = graph.ops or snapshot(module)
    yield
    try:
        if call.error is not None:
            found = layout.refusals_only(draft.graph)
        elif graph.blocks is not None:
            found = graph.layout = layout.lay_out(draft.graph, graph.blocks, "block_too_small")
        else:
            raise LookupError(f"the {partitioner} partitioner returned, but no blocks were seen")
        phase.fields["partition"] = partition_of(partitioner, found, call.error is None, **fields)
    finally:
        if call.error is None:
            call.raise_instead = draft.objection()
        draft.close(phase, call.raise_instead or call.error)


def partition_of(partitioner: str, found: Layout, complete: bool, **fields: Any) -> Partition:
    engines = sum(not engine.forced for engine in found.engines.values())
    return Partition(
        partitioner=partitioner,
        node_count=found.node_count,
        engine_count=engines if complete else None,
        fallbacks=found.fallbacks,
        **fields,
    )


def _partitioner(name: str) -> Callable[[Call], Steps]:
    def observe(call: Call) -> Steps:
        steps = partitioning(call, name, call["gm"])
        yield from joined_or_root(call, "partitioner", call["gm"], steps)

    return observe


def _partitioning() -> Draft | None:
    """The draft, if the innermost phase is a partitioner that decides on fallback."""
    draft = active()
    stack = draft.timeline.stack
    inside = stack and stack[-1].name == "partition" and draft.graph.layout is None
    return draft if inside else None


def _note_sizes(draft: Draft, blocks: Iterable[tuple[Iterable[Any], int]]) -> None:
    for nodes, size in blocks:
        draft.graph.block_sizes.update(dict.fromkeys(nodes, size))


def _splitter_sizes(call: Call) -> Steps:
    if draft := _partitioning():
        supported = [subgraph.nodes for subgraph in call["subgraphs"] if subgraph.is_acc]
        _note_sizes(draft, ((nodes, len(nodes)) for nodes in supported))
    yield


def _global_sizes(call: Call) -> Steps:
    yield
    if call.error is None and (draft := _partitioning()):
        proposed = [partition.nodes for partition in call.result]
        sizes = [
            sum(node.op == "call_function" and node.target is not getitem for node in nodes)
            for nodes in proposed
        ]
        _note_sizes(draft, zip(proposed, sizes, strict=True))


def _tag(call: Call) -> Steps:
    """The fast and hierarchical partitioners and the FX splitter tag their final subgraphs."""
    if draft := _partitioning():
        subgraphs = call["subgraphs"]
        blocks = [
            Block(list(subgraph.nodes), _engine_name(subgraph, index))
            for index, subgraph in enumerate(subgraphs)
        ]
        _keep_ops(draft, call["self"].module)
        forcing.number(draft.graph, blocks)
        forcing.demote(blocks, subgraphs)
        draft.graph.blocks = blocks
    yield


def _engine_name(subgraph: Any, index: int) -> str:
    backend = getattr(subgraph, "backend", None)
    if not subgraph.is_acc or backend not in (None, "tensorrt"):
        return ""
    return f"{ENGINE_PREFIX}{backend}_{index}" if backend else f"{ENGINE_PREFIX}{index}"


def _keep_ops(draft: Draft, module: Any) -> None:
    """Partitioners start by removing dead code."""
    alive = set(module.graph.nodes)
    draft.graph.ops = [op for op in draft.graph.ops or () if op.node in alive]


def _fuse(call: Call) -> Steps:
    """The global partitioner fuses its final partitions, which then take their running order."""
    draft = _partitioning()
    if draft is None:
        return
    partitions = call["partitions"]
    blocks = [Block(list(partition.nodes), ENGINE_PREFIX) for partition in partitions]
    position = {op.node: index for index, op in enumerate(draft.graph.ops or ())}
    starts = {id(block): min(position.get(node, 0) for node in block.nodes) for block in blocks}
    # It lists them from the last node backwards, and ids should rise through the model.
    forcing.number(draft.graph, sorted(blocks, key=lambda block: starts[id(block)]))
    call["partitions"] = forcing.unforced(blocks, partitions)
    kept = [block for block in blocks if not block.forced]
    for number, block in enumerate(kept):
        block.name = f"{ENGINE_PREFIX}{number}"
    yield
    if call.error is None:
        draft.graph.blocks = _in_running_order(call.result, blocks, position)
        if len(kept) < len(blocks):
            forcing.keep_constants(draft.graph, call.result)


def _in_running_order(fused: Any, blocks: list[Block], nodes: Iterable[Any]) -> list[Block]:
    """Fusing ends by copying the graph, so its nodes are known by name alone."""
    places = {node.name: Block([node]) for node in nodes}
    for block in blocks:
        if block.forced:
            block.name = f"_forced_{block.id}"
            places |= {node.name: block for node in block.nodes}
    engines = {block.name: block for block in blocks}
    found = (
        engines[node.target] if node.target in engines else places.get(node.name)
        for node in fused.graph.nodes
    )
    return list({id(block): block for block in found if block}.values())


def _complex_adapters(call: Call) -> Steps:
    draft, module = active(), call["partitioned_module"]
    before = set(module.graph.nodes)
    yield
    new = [op_of(node) for node in module.graph.nodes if node not in before]
    if new and call.error is None and draft.graph.layout:
        adapters.add(draft.graph, draft.graph.layout, new)
        call.raise_instead = draft.objection()


_PACKAGE = ".dynamo.partitioning"
_GLOBAL = f"{_PACKAGE}._global_partitioner:TRTPartitioner"
_FAST = f"{_PACKAGE}._adjacency_partitioner:TRTPartitioner"
_HIERARCHICAL = f"{_PACKAGE}._hierarchical_partitioner:HierarchicalAdjacencyPartitioner"
_SPLITTER = "torch.fx.passes.splitter_base:_SplitterBase"

HOOKS = [
    Hook(
        "support_count",
        releases.SUPPORT_COUNT,
        _support_count,
        ("graph_module", "torch_executed_ops"),
        essential=True,
    ),
    *(
        Hook(f"{name}_partition", (target,), _partitioner(name), ("gm",), essential=essential)
        for name, target, essential in (
            ("fast", f"{_PACKAGE}:fast_partition", True),
            ("global", f"{_PACKAGE}:global_partition", True),
            ("hierarchical", f"{_PACKAGE}:hierarchical_adjacency_partition", False),
        )
    ),
    # The fast partitioner inherits this one.
    Hook("splitter_blocks", (f"{_SPLITTER}.tag",), _tag, ("subgraphs",), current, essential=True),
    Hook("hierarchical_blocks", (f"{_HIERARCHICAL}.tag",), _tag, ("subgraphs",), current),
    Hook(
        "global_blocks",
        (f"{_GLOBAL}.fuse_partitions",),
        _fuse,
        ("partitions",),
        current,
        essential=True,
    ),
    *(
        Hook(
            f"{name}_sizes",
            (f"{owner}.remove_small_acc_subgraphs",),
            _splitter_sizes,
            ("subgraphs",),
            current,
        )
        for name, owner in (("fast", _FAST), ("hierarchical", _HIERARCHICAL))
    ),
    Hook(
        "complex_adapters",
        (".dynamo._compiler:_insert_complex_io_adapters",),
        _complex_adapters,
        ("partitioned_module",),
        current,
        since=releases.ADAPTS_COMPLEX_NUMBERS,
    ),
    Hook(
        "global_sizes",
        ("torch.fx.passes.infra.partitioner:CapabilityBasedPartitioner.propose_partitions",),
        _global_sizes,
        only_in=current,
    ),
]
