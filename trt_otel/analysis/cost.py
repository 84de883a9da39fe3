"""Estimates what each fallback costs, in time linear in the graph's size."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from trt_otel.analysis.graph import Block, Op, bytes_of

Key = tuple[str, str]  # Reason and operator.


@dataclass
class Costs:
    boundaries: Counter[Key] = field(default_factory=Counter)
    shared_boundaries: Counter[Key] = field(default_factory=Counter)
    boundary_bytes: Counter[Key] = field(default_factory=Counter)
    stranded_nodes: Counter[Key] = field(default_factory=Counter)


def find_causes(
    ops: dict[Any, Op], stretches: Sequence[Block], collateral: set[Any]
) -> dict[Any, Any]:
    """For each node in PyTorch, the nearest one that is there in its own right, or itself."""
    in_pytorch = [node for block in stretches if not block.is_engine for node in block.nodes]
    neighbours: dict[Any, list[Any]] = {node: [] for node in in_pytorch}
    for node in in_pytorch:
        for source in ops[node].inputs:
            if source in neighbours:
                neighbours[source].append(node)
                if not ops[node].is_getitem:  # What it unpacks is not stranded by it.
                    neighbours[node].append(source)
    causes = {node: node for node in in_pytorch if node not in collateral}
    for node in in_pytorch:
        if node in collateral and ops[node].is_getitem and ops[node].args[0] in causes:
            causes[node] = causes[ops[node].args[0]]
    waiting = deque(causes)
    while waiting:
        node = waiting.popleft()
        for neighbour in neighbours[node]:
            if neighbour not in causes:
                causes[neighbour] = causes[node]
                waiting.append(neighbour)
    for block in stretches:
        if not block.is_engine:
            first = next((causes[node] for node in block.nodes if node in causes), None)
            for node in block.nodes:
                causes.setdefault(node, first or node)
    return causes


def estimate(
    ops: dict[Any, Op],
    stretches: Sequence[Block],
    keys: dict[Any, Key],
    causes: dict[Any, Any],
    optimum: dict[Any, int],
) -> Costs:
    """`stretches` is in running order, with no two PyTorch ones next to each other."""
    costs = Costs()
    for index, block in enumerate(stretches):
        if block.is_engine:
            continue
        engines_beside = (index > 0) + (index + 1 < len(stretches))
        responsible = {keys[causes[node]] for node in block.nodes}
        counter = costs.boundaries if len(responsible) == 1 else costs.shared_boundaries
        counter.update(dict.fromkeys(responsible, engines_beside))
    costs.stranded_nodes.update(keys[cause] for node, cause in causes.items() if cause is not node)
    crossing: defaultdict[Key, set[Any]] = defaultdict(set)
    for node, op in ops.items():
        for source in op.inputs:
            if source in ops and (source in keys) != (node in keys):
                crossing[keys[causes[node if node in keys else source]]].add(source)
    for key, sources in crossing.items():
        costs.boundary_bytes[key] = sum(bytes_of(source, optimum) for source in sources)
    return costs
