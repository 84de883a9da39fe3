"""Finds the recurrent layers and Python loops that tracing has written out step by step."""

from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter
from statistics import median_low
from typing import Any, NamedTuple

from trt_otel.advice import lookup
from trt_otel.analysis import source
from trt_otel.analysis.graph import GraphFacts
from trt_otel.records import SlowCause, slow

# A loop is lines that each give one operator this often in one module, and so many nodes in all.
_LEAST_REPEATS = 16
_LEAST_NODES = 200
_MOST_LAYERS = 24  # Up to so many passes are taken for layers that share weights, as in ALBERT.
_RECURRENT = ("LSTM", "GRU", "RNN")

_Modules = tuple[tuple[str, Any], ...]  # The path and the class of each, the outermost first.


class _Repeat(NamedTuple):
    modules: _Modules
    positions: list[int]


class Loop(NamedTuple):
    node_count: int
    graph_nodes: int
    layer: str  # The class, if it is one of torch's recurrent layers.
    place: source.Place

    def as_cause(self, compile_seconds: float) -> SlowCause:
        inside = f" in `{self.place.module_path}`" * bool(self.place.module_path)
        what = f"The {self.layer}{inside}" if self.layer else "A loop round this line"
        return SlowCause(
            cause=slow.UNROLLED,
            detail=(
                f"{what} became {self.node_count:,} of the graph's {self.graph_nodes:,} "
                "nodes, because each step is written out."
            ),
            seconds=compile_seconds * self.node_count / self.graph_nodes,
            remedy=lookup.for_slow_cause("unrolled_layer" if self.layer else "unrolled_loop"),
            file=self.place.file,
            line=self.place.line,
            approximate=self.place.approximate,
        )


def loops_in(module: Any, graph: GraphFacts) -> Iterator[Loop]:
    """Takes the lowered graph before conversion, which takes the modules off its nodes."""
    nodes = [node for node in module.graph.nodes if node.op == "call_function"]
    if len(nodes) < _LEAST_NODES:
        return
    for repeats in _overlapping(_repeats(nodes, graph)):
        owner, commonest = max(repeats, key=lambda repeat: len(repeat.positions))
        size, layer = sum(len(repeat.positions) for repeat in repeats), _layer(owner)
        steps = median_low(len(repeat.positions) for repeat in repeats)
        body = nodes[commonest[0] : commonest[-1]]
        is_a_loop = layer or (steps > _MOST_LAYERS and _weights_in(body, module) < steps)
        if size >= _LEAST_NODES and is_a_loop:
            yield Loop(size, len(nodes), layer, source.place_of(graph, nodes[commonest[0]]))


def _repeats(nodes: list[Any], graph: GraphFacts) -> list[_Repeat]:
    """In the order in which they start."""
    origins, whole = graph.origins, graph.whole_stacks
    found: defaultdict[tuple[_Modules, object, int], list[int]] = defaultdict(list)
    for position, node in enumerate(nodes):
        meta = (origins[node] if node in origins else node).meta  # noqa: SIM401 (it is no call)
        if text := meta.get("stack_trace"):
            modules = tuple((meta.get("nn_module_stack") or {}).values())
            line = whole[key][1] if (key := id(text)) in whole else text
            found[modules, line, id(node.target)] += (position,)
    return [_Repeat(key[0], at) for key, at in found.items() if len(at) >= _LEAST_REPEATS]


def _overlapping(repeats: list[_Repeat]) -> list[list[_Repeat]]:
    """Those that take turns are one loop."""
    loops: list[list[_Repeat]] = []
    end = -1
    for repeat in repeats:
        if repeat.positions[0] > end:
            loops.append([])
        loops[-1].append(repeat)
        end = max(end, repeat.positions[-1])
    return loops


def _weights_in(body: list[Any], module: Any) -> int:
    """A loop that has new weights in each pass is a stack of layers, and so the model itself."""
    sources = {each for node in body for each in node.all_input_nodes if each.op != "call_function"}
    matrices = (each for each in sources if getattr(each.meta.get("val"), "ndim", 0) >= 2)
    # Folding gives each pass a transposed view of its own. Under `torch.compile` they are inputs.
    return len(
        {attrgetter(m.target)(module).data_ptr() if m.op == "get_attr" else m for m in matrices}
    )


def _layer(modules: _Modules) -> str:
    kind = modules[-1][1] if modules else ""
    name = str(getattr(kind, "__name__", kind)).rpartition(".")[2]
    return name if name in _RECURRENT else ""
