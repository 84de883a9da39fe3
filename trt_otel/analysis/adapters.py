"""Counts the nodes that are put round a finished module for its complex inputs and outputs."""

from collections.abc import Sequence
from dataclasses import replace

from trt_otel.analysis import source
from trt_otel.analysis.graph import GraphFacts, Layout, Op
from trt_otel.records import Fallback, Section


def add(graph: GraphFacts, found: Layout, adapters: Sequence[Op]) -> None:
    """They come after partitioning, and always run in PyTorch."""
    fallbacks = {fallback.key: fallback for fallback in found.fallbacks}
    sections = list(found.sections)
    for op in adapters:
        place = source.place_of(graph, op.node)
        new = Fallback(
            operator=op.operator,
            reason="complex_dtype",
            count=0,
            detail="an adapter for a complex input or output",
            file=place.file,
            line=place.line,
            approximate=True,
            locations=source.as_text([(place.file, place.line)]),
            explanation="An engine takes and gives no complex tensors, so PyTorch converts them.",
            remedy="Pass the real and imaginary parts as a real tensor, as `torch.view_as_real` "
            "gives them. The conversion is only a view, so this gains little.",
        )
        known = fallbacks.get(new.key, new)
        fallbacks[new.key] = replace(known, count=known.count + 1)
        end = -1 if "view_as_complex" in op.operator else 0
        if not sections or sections[end].placement != "pytorch":
            empty = Section(placement="pytorch", node_count=0, operator=op.operator)
            sections.insert(len(sections) if end else 0, empty)
        sections[end] = replace(sections[end], node_count=sections[end].node_count + 1)
    found.node_count += len(adapters)
    found.fallbacks = tuple(sorted(fallbacks.values(), key=lambda fallback: fallback.rank))
    found.sections = tuple(sections)
