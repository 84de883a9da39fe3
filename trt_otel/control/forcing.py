"""Keeps the engines that `TRT_OTEL_FORCE_FALLBACK` names in PyTorch."""

from collections.abc import Sequence
from typing import Any

from trt_otel.analysis.graph import Block, GraphFacts
from trt_otel.runtime.session import session
from trt_otel.settings import variables


def number(graph: GraphFacts, blocks: Sequence[Block]) -> None:
    """Gives each would-be engine its id, and marks those that are forced into PyTorch."""
    if not graph.in_compile_module:
        return  # A refit or a bare partitioner call makes no engine.
    engines = [block for block in blocks if block.name]
    forced = variables.forced_ids()
    for block, id in zip(engines, session.take_engine_ids(len(engines)), strict=True):
        block.id = id
        block.forced = id in forced


def demote(blocks: Sequence[Block], subgraphs: Sequence[Any]) -> None:
    """A splitter leaves a subgraph in PyTorch if it is not marked for the accelerator."""
    for block, subgraph in zip(blocks, subgraphs, strict=True):
        if block.forced:
            subgraph.is_acc = False


def unforced(blocks: Sequence[Block], partitions: Any) -> Any:
    """The partitions that the global partitioner is to fuse."""
    kept = [each for block, each in zip(blocks, partitions, strict=True) if not block.forced]
    return partitions if len(kept) == len(blocks) else kept


def make_way(graph: GraphFacts) -> None:
    """From 2.15, a full compilation of a supported graph has no partitioner to force it in."""
    settings = graph.settings
    if (
        graph.in_compile_module
        and settings.require_full_compilation
        and graph.all_accepted
        and session.next_engine_id in variables.forced_ids()
    ):
        settings.require_full_compilation = False


def keep_constants(graph: GraphFacts, module: Any) -> None:
    """Before 2.15, the compiler deletes folded constants that nodes outside engines still read."""
    targets = (node.target for node in module.graph.find_nodes(op="get_attr"))
    frozen = [target for target in targets if target.startswith("_frozen_param")]
    graph.constants = {target: getattr(module, target) for target in frozen}


def restore(graph: GraphFacts, module: Any, required: bool) -> None:
    """Undoes `make_way`, and finishes `keep_constants`."""
    if required and not graph.settings.require_full_compilation:
        graph.settings.require_full_compilation = required
    for name, constant in graph.constants.items() if module is not None else ():
        if not hasattr(module, name):
            setattr(module, name, constant)
