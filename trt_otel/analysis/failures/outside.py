"""What can be done about a failure inside an installed package."""

import re
from collections import Counter
from collections.abc import Sequence

import torch

from trt_otel.analysis import libraries, source
from trt_otel.analysis.failures import places
from trt_otel.analysis.failures.nodes import Suspect
from trt_otel.analysis.failures.wreck import Wreck

_HEAVY = re.compile(r"conv(?!ert)|(?<![a-z])linear|matmul|mm\b|attention|einsum")
_MOST_SUBMODULES = 3


def advice(wreck: Wreck, suspects: list[Suspect]) -> str:
    """Nothing, if the line is the user's own."""
    tracing = wreck.site.phase in ("export", "dynamo")
    stacks: list[Sequence[libraries.Frame]] = []
    for error, stack in zip(wreck.errors, wreck.stacks, strict=True) if tracing else ():
        stacks += [[(f.filename, f.name) for f in getattr(error, "real_stack", None) or ()]]
        stacks += [[(frame.f_code.co_filename, frame.f_code.co_name) for frame, _ in stack]]
    for suspect in suspects[:1]:
        node = places.in_the_graph(wreck, suspect.node)
        stacks += [libraries.frames_of(wreck.graph.origins.get(node, node))]
    if not (package := next(filter(None, map(libraries.package_of, stacks)), "")):
        return ""
    failing = places.module_of(wreck, suspects)
    return libraries.from_outside(
        package, failing, _traced_whole(wreck, failing) if tracing else ()
    )


def _traced_whole(wreck: Wreck, failing: str) -> list[str]:
    """The outermost submodules that the tracer had left again, the heaviest first."""
    translator = torch._dynamo.symbolic_convert.InstructionTranslatorBase
    tracers = [each.output for each in wreck.variables("self", translator)]
    tracers += wreck.variables("self", torch.fx.Tracer)[::-1]
    layers: Counter[str] = Counter()
    for node in tracers[0].graph.nodes if tracers else ():
        if node.op == "call_function" and _HEAVY.search(str(node.target)):
            stack = (node.meta.get("nn_module_stack") or {}).values()
            paths = (
                source.clean_module_path(path.removeprefix("_export_root")) for path, _ in stack
            )
            layers.update([p for p in paths if p and not f"{failing}.".startswith(f"{p}.")][:1])
    return [path for path, _ in layers.most_common(_MOST_SUBMODULES)]
