"""Raises `FallbackError` in place of a fallback, where fallback is forbidden."""

from collections.abc import Container, Sequence

from trt_otel.analysis.graph import GraphFacts, qualified_name
from trt_otel.control.policy import fallback_allowed
from trt_otel.records import Fallback, reasons
from trt_otel.records.errors import FallbackError


def of_graph(model_name: str, graph: GraphFacts, *, blind: bool) -> FallbackError | None:
    """The error to raise for a graph whose nodes have their places, if there is one."""
    if fallback_allowed():
        return None
    if graph.layout is None or blind:
        return FallbackError(
            f"Fallback is forbidden, but trt_otel cannot see whether {model_name} has any. "
            "`trt-otel doctor` shows which hooks do not fit."
        )
    excluded = getattr(graph.settings, "torch_executed_ops", None) or ()
    return _of_fallbacks(model_name, graph.layout.fallbacks, set(map(qualified_name, excluded)))


def _of_fallbacks(
    model_name: str, fallbacks: Sequence[Fallback], excluded: Container[str]
) -> FallbackError | None:
    """An `excluded` operator was requested, even where an earlier check refused it first."""
    allowed = {
        fallback.key
        for fallback in fallbacks
        if fallback.kind == reasons.REQUESTED
        or fallback.operator in excluded
        or fallback.cpu_artifact
    }
    unwanted = [
        fallback
        for fallback in fallbacks
        if fallback.key not in allowed
        and not (fallback.caused_by and allowed.issuperset(fallback.caused_by))
    ]
    if not unwanted:
        return None
    lines = "".join(f"\n  {_describe(fallback)}" for fallback in unwanted)
    message = f"Fallback is forbidden, and {model_name} would leave these in PyTorch:{lines}"
    return FallbackError(message, unwanted)


def _describe(fallback: Fallback) -> str:
    detail = f" ({fallback.detail})" if fallback.detail else ""
    where = ", ".join(fallback.locations) or fallback.location or "an unknown line"
    return f"{fallback.operator} x{fallback.count}: {fallback.reason}{detail} at {where}"
