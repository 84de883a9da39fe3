"""Watches the resource partitioner, which cuts another partitioner's engines into smaller ones."""

import dataclasses
from itertools import groupby
from typing import Any

from trt_otel.analysis.graph import GraphFacts, Layout, snapshot
from trt_otel.hooks.draft import active
from trt_otel.hooks.hook import Call, Hook, Steps
from trt_otel.hooks.lifecycle import joined_or_root
from trt_otel.hooks.torch_tensorrt.partitioners import ENGINE_PREFIX, partition_of
from trt_otel.records import Partition


def _resource(call: Call) -> Steps:
    yield from joined_or_root(call, "partitioner", call["gm"], _resource_split(call))


def _resource_split(call: Call) -> Steps:
    draft = active()
    phase = draft.timeline.open("partition")
    phase.fields["partition"] = Partition(partitioner="resource")
    yield
    try:
        if call.error is None:
            phase.fields["partition"] = _partition(draft.graph, call.result)
    finally:
        draft.close(phase, call.error)


def _partition(graph: GraphFacts, module: Any) -> Partition:
    pieces = {
        name: len(snapshot(child))
        for name, child in module.named_children()
        if ENGINE_PREFIX in name
    }
    if graph.layout is None:  # Called on its own: the reasons for fallback are not to be seen.
        return Partition(partitioner="resource", engine_count=len(pieces))
    _split_engines(graph.layout, pieces)
    return partition_of("resource", graph.layout, True)


def _split_engines(found: Layout, pieces: dict[str, int]) -> None:
    """The pieces share their engine's id, since they can only be forced together."""
    by_parent = {
        parent: list(names)
        for parent, names in groupby(sorted(pieces), lambda name: name.split("_resource_split")[0])
    }
    found.engines = {
        name: engine
        if name == parent
        else dataclasses.replace(engine, name=name, node_count=pieces[name], input_shapes=())
        for parent, engine in found.engines.items()
        for name in sorted(by_parent.get(parent, [parent]), key=lambda name: (len(name), name))
    }
    engines = [engine for engine in found.engines.values() if not engine.forced]
    sections = []
    for section in found.sections:
        remaining = section.node_count if section.placement == "tensorrt" else 0
        if not remaining:
            sections.append(section)
        while remaining > 0 and engines:
            piece = engines.pop(0)
            sections.append(dataclasses.replace(section, node_count=piece.node_count))
            remaining -= piece.node_count
    found.sections = tuple(sections)


_TARGET = ".dynamo.partitioning._resource_partitioner:resource_partition"

HOOKS = [Hook("resource_partition", (_TARGET,), _resource, ("gm",))]
