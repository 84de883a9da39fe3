"""Finds the recurrent layers and Python loops that tracing has written out step by step."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from trt_otel.analysis import source
from trt_otel.analysis.graph import GraphFacts
from trt_otel.analysis.slow import remedies
from trt_otel.records import SlowCause, slow

# A loop is one module's lines that each give one operator this often, and so many nodes in all.
_LEAST_STEPS = 16
_LEAST_NODES = 200
_RECURRENT = ("LSTM", "GRU", "RNN")

_Modules = tuple[tuple[str, Any], ...]  # The path and the class of each, the outermost first.


class Loop(NamedTuple):
    node_count: int
    graph_nodes: int
    layer: str  # The class, if it is one of torch's recurrent layers.
    place: source.Place

    def as_cause(self, compile_seconds: float) -> SlowCause:
        what = f"One call of the {self.layer}" if self.layer else "A loop round this line"
        inside = f" in `{self.place.module_path}`" * bool(self.place.module_path)
        return SlowCause(
            cause=slow.UNROLLED,
            detail=(
                f"{what}{inside} became {self.node_count:,} of the graph's {self.graph_nodes:,} "
                "nodes, because each step is written out."
            ),
            seconds=compile_seconds * self.node_count / self.graph_nodes,
            remedy=remedies.advice("unrolled_layer" if self.layer else "unrolled_loop"),
            file=self.place.file,
            line=self.place.line,
            approximate=self.place.approximate,
        )


def loops_in(module: Any, graph: GraphFacts) -> Iterator[Loop]:
    """Takes the lowered graph before conversion, which takes the modules off its nodes."""
    nodes = [node for node in module.graph.nodes if node.op == "call_function"]
    if len(nodes) < _LEAST_NODES:
        return
    origins, whole = graph.origins, graph.whole_stacks
    metas = [(origins[n] if n in origins else n).meta for n in nodes]  # noqa: SIM401 (no call)
    modules = [tuple((meta.get("nn_module_stack") or {}).values()) for meta in metas]
    sizes = Counter(modules)
    for owner in (owner for owner, size in sizes.items() if size >= _LEAST_NODES):
        by_operator: defaultdict[tuple[Any, Any], list[int]] = defaultdict(list)
        for index, meta in enumerate(metas):
            if modules[index] == owner and (text := meta.get("stack_trace")):
                line = whole[id(text)][1] if id(text) in whole else text
                by_operator[line, nodes[index].target].append(index)
        repeated = [each for each in by_operator.values() if len(each) >= _LEAST_STEPS]
        members = sorted(index for each in repeated for index in each)
        # A loop over many different layers is the model itself.
        if (
            len(members) >= _LEAST_NODES
            and len({*modules[members[0] : members[-1]]}) < _LEAST_STEPS
        ):
            origin = nodes[max(repeated, key=len)[0]]
            yield Loop(len(members), len(nodes), _layer(owner), source.place_of(graph, origin))


def _layer(modules: _Modules) -> str:
    kind = modules[-1][1] if modules else ""
    name = str(getattr(kind, "__name__", kind)).rpartition(".")[2]
    return name if name in _RECURRENT else ""
