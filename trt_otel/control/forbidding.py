"""Raises `FallbackError` in place of a fallback, where fallback is forbidden."""

from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from trt_otel.analysis.graph import GraphFacts, qualified_name
from trt_otel.control.policy import fallback_allowed
from trt_otel.records import Failure, Fallback, UntracedSite, reasons
from trt_otel.records.fallbacks import FallbackError
from trt_otel.runtime import guards
from trt_otel.runtime.session import session

_escaping: ContextVar[list[BaseException] | None] = ContextVar("trt_otel_escaping", default=None)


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


def of_failure(
    model_name: str, error: BaseException, failure: Failure, fallbacks: Sequence[Fallback]
) -> FallbackError:
    """The error to raise in place of one that `torch.compile` would swallow."""
    objection = FallbackError(
        f"Fallback is forbidden, and {model_name} would stay in PyTorch whole "
        f"(compile_failed at {fallbacks[0].location}): {failure.error_type}: {failure.message}",
        fallbacks,
    )
    objection.__cause__ = error
    let_out(objection)
    return objection


def at_the_limit(model_name: str, place: tuple[str, int], guard: str) -> FallbackError | None:
    """The error to raise for a function that Dynamo will not compile again, if there is one."""
    if fallback_allowed():
        return None
    objection = FallbackError(
        f"Fallback is forbidden, and {model_name} ({place[0]}:{place[1]}) has reached Dynamo's "
        f"recompile limit, past which it runs in PyTorch: {guard}"
    )
    let_out(objection)
    return objection


def warn_of(site: UntracedSite) -> None:
    """Forbidding fallback is about the graphs that reach the compiler, so a site only warns."""
    if site.reason == "recompile_limit" or fallback_allowed():
        return
    if session.is_first("forbidden", site.identity):
        guards.logger.warning(
            "Fallback is forbidden, but torch.compile keeps a part of %s from the compiler at %s "
            "(%s: %s), and that part runs in PyTorch. Use torch.compile(..., fullgraph=True) to "
            "make this an error.",
            *(site.model_name, site.location, site.reason, site.cause_name),
        )


@contextmanager
def way_out() -> Iterator[list[BaseException]]:
    """Collects the `FallbackError` that Dynamo would wrap, or drop under `suppress_errors`."""
    escaping: list[BaseException] = []
    token = _escaping.set(escaping)
    try:
        yield escaping
    finally:
        _escaping.reset(token)


def let_out(error: BaseException | None) -> None:
    """Has a `FallbackError` raised again once Dynamo has finished with the frame."""
    if isinstance(error, FallbackError) and (escaping := _escaping.get()) is not None:
        escaping.append(error)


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
