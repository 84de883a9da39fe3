"""The log line of a compilation, an untraced site or a save."""

import logging

from trt_otel.records import (
    Compilation,
    Event,
    Failure,
    Fallback,
    Hazard,
    SavedModule,
    SlowCause,
    UntracedSite,
)
from trt_otel.runtime.guards import logger
from trt_otel.runtime.session import session


def log(event: Event) -> None:
    if isinstance(event, Compilation):
        _log_compilation(event)
    elif isinstance(event, UntracedSite):
        _log_site(event)
    elif isinstance(event, SavedModule) and event.narrowing:
        place = f"{event.file}:{event.line}"
        logger.warning("%s: %s: %s %s", event.model_name, place, event.narrowing, event.remedy)


def _place(record: UntracedSite | Hazard | SlowCause) -> str:
    return f"{'near' if record.approximate else 'at'} {record.location or 'an unknown line'}"


def _log_site(site: UntracedSite) -> None:
    logger.info(
        "%s: torch.compile leaves work in PyTorch %s (%s: %s). %s",
        *(site.model_name, _place(site), site.reason, site.cause_name, site.remedy),
    )


def _log_compilation(compilation: Compilation) -> None:
    """Logs one summary, unless everything is in TensorRT."""
    _log_hazards(compilation)
    ignored = zip(compilation.ignored_settings, compilation.ignored_settings_remedies, strict=False)
    for keyword, remedy in ignored:
        if session.is_first("ignored", compilation.model_name, keyword):
            logger.warning("%s: `%s` had no effect. %s", compilation.model_name, keyword, remedy)
    for slow in compilation.slow_causes:
        logger.info(
            "%s: the compile is slow %s (%s). %s %s",
            *(compilation.model_name, _place(slow), slow.cause, slow.detail, slow.remedy),
        )
    for caveat in compilation.caveats:
        logger.info("%s: %s", compilation.model_name, caveat)
    _log_unmatched_exclusions(compilation)
    if compilation.outcome in ("full", "empty") or not logger.isEnabledFor(logging.INFO):
        return
    parts = [_headline(compilation), _operators(compilation.fallbacks)]
    mode = " [no-GPU mode]" if compilation.no_gpu else ""
    logger.info("%s%s: %s", compilation.model_name, mode, ": ".join(filter(None, parts)))


def _log_hazards(compilation: Compilation) -> None:
    name = compilation.model_name
    for hazard in compilation.hazards:
        if session.is_first("hazard", name, hazard.key, hazard.location):
            logger.warning(
                "%s: the compile changed the answer %s (%s). %s %s",
                *(name, _place(hazard), hazard.cause, hazard.detail, hazard.remedy),
            )
    compared = compilation.verification
    if compared and compared.detail and session.is_first("verify", name, compared.detail):
        logger.warning("%s: the answer was not compared in full. %s", name, compared.detail)


def _headline(compilation: Compilation) -> str:
    if compilation.failure:
        return _failure(compilation.failure)
    if compilation.outcome == "unknown":
        return "the result could not be observed; `trt-otel doctor` shows the hooks"
    engines = len(compilation.engines)
    return (
        f"{compilation.fallback_count} of {compilation.node_count} nodes run in PyTorch, "
        f"beside {engines} TensorRT engine{'' if engines == 1 else 's'}"
    )


def _failure(failure: Failure) -> str:
    fate = "failed and stays in PyTorch" if failure.swallowed else "failed"
    message = (failure.tensorrt_message or failure.message).strip().partition("\n")[0]
    culprits = f" at {', '.join(failure.operators)}" if failure.operators else ""
    place = f" {'near' if failure.approximate else 'at'} {failure.location}" if failure.file else ""
    raw = f"({failure.category}{culprits}; {failure.error_type}: {message})"
    return " ".join(filter(None, (f"{fate}{place}.", failure.cause, raw, failure.remedy)))


def _operators(fallbacks: tuple[Fallback, ...]) -> str:
    by_operator: dict[str, list[Fallback]] = {}
    for fallback in fallbacks:
        by_operator.setdefault(fallback.operator, []).append(fallback)
    return "; ".join(
        f"{operator} x{sum(fallback.count for fallback in group)} "
        f"({', '.join(_reason(fallback, counted=len(group) > 1) for fallback in group)})"
        for operator, group in by_operator.items()
    )


def _reason(fallback: Fallback, *, counted: bool) -> str:
    count = f" x{fallback.count}" if counted else ""
    detail = f": {fallback.detail}" if fallback.detail else ""
    artifact = ", only when traced on the CPU" if fallback.cpu_artifact else ""
    return f"{fallback.reason}{count}{detail}{artifact}"


def _log_unmatched_exclusions(compilation: Compilation) -> None:
    for unmatched in compilation.unmatched_exclusions:
        # `torch.compile` makes many graphs, and an entry may well be meant for another one.
        expected = compilation.frontend == "torch_compile" and not unmatched.suggestions
        logger.log(
            logging.INFO if expected else logging.WARNING,
            "%s: %r in torch_executed_ops matched no node%s%s",
            compilation.model_name,
            unmatched.entry,
            " of this graph" if expected else "",
            f"; use {' or '.join(map(repr, unmatched.suggestions))}"
            if unmatched.suggestions
            else "",
        )
